"""Mutation fuzzing of this package's parsers.

`make fuzz` runs the same tests on many more cases, with a new seed.
"""

import os
import re
from contextlib import suppress
from itertools import islice
from random import Random

import pytest
from ruamel.yaml import YAML

from fairseq_reorder.alignment.links import format_links, parse_gold_links
from fairseq_reorder.alignment.permutations import parse_permutation
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.lm.nbest.formats import read_nbest
from fairseq_reorder.lm.ngram.arpa import read_arpa, write_arpa
from fairseq_reorder.syntax.engine.reordering import reorder_tree
from fairseq_reorder.syntax.tree_reader import read_trees
from fairseq_reorder.syntax.trees import parse_sentence_tree, parse_tree
from fairseq_reorder.syntax.tregex.pattern import Pattern
from fairseq_reorder.syntax.tsurgeon.rule import RuleError
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.corpus.conversion import read_pairs
from fairseq_reorder.workflow.corpus.spec import CorpusSpec
from fairseq_reorder.workflow.experiment.config import read_experiment

CASE_COUNT, SEED = int(os.environ.get("FUZZ_CASES", 400)), os.environ.get("FUZZ_SEED", "1")
EDGE_CASE_TOKENS = [
    *"\0\r\n\t\u2028\ufeff\\%'\"{}[]()|=@-é日²٣ ",
    "9" * 5000,
    "-1",
    "0",
    "nan",
    "1e999",
    "(" * 300,
]
TREE = "(ROOT (S (NP-SBJ-1 (DT the) (NN fox)) (VP (VBZ sees) (NP (-NONE- *T*-1) (NN owls))) (. .)))"


def check_alignment_parser(text, path):
    gold = parse_gold_links([text])
    pairs = sorted({tuple(map(int, re.split("[-pP?]", token))) for token in text.split()})
    assert format_links(gold.possible).decode().split() == [f"{i}-{j}" for i, j in pairs]


def check_permutation_parser(text, path):
    assert sorted(parse_permutation(text, 4)) == [0, 1, 2, 3]


def check_tree_parser(text, path):
    for _, tree_text in read_trees(path):
        _, words = parse_sentence_tree(tree_text)
        assert set(words) <= set(re.split(r"[\s()]", tree_text))


def check_pattern_parser(text, path):
    pattern, tree = Pattern(text), parse_tree(TREE)
    matches = list(islice(pattern.matches(tree), 1))
    assert pattern.find_first(tree.traverse_preorder(), {}) is (
        matches[0].node if matches else None
    )


def check_script_parser(text, path):
    script = Script.load(path)
    tree, words = parse_sentence_tree(TREE)
    assert sorted(reorder_tree(script, tree, words).reordering.permutation) == [0, 1, 2, 3, 4]
    with suppress(RuleError):
        if edited := script.apply(parse_tree(TREE)):
            assert all(
                child.parent is node
                for node in edited.traverse_preorder()
                for child in node.children
            )


def check_nbest_parser(text, path):
    nbest_lists = list(read_nbest(path))
    lines = (
        entry.format_lines(-1.0, {"osm0": -2.0}) for nbest in nbest_lists for entry in nbest.entries
    )
    path.write_bytes("".join(f"{line}\n" for entry_lines in lines for line in entry_lines).encode())
    reparsed = list(read_nbest(path))
    assert [(nbest.line_index, len(nbest.entries)) for nbest in reparsed] == [
        (nbest.line_index, len(nbest.entries)) for nbest in nbest_lists
    ]


def check_arpa_parser(text, path):
    model = read_arpa(path)
    write_arpa(model, path)
    scores, reparsed_scores = (
        parsed.score_sentences(parsed.encode(["a b a", "c"])) for parsed in (model, read_arpa(path))
    )
    assert reparsed_scores == pytest.approx(scores, rel=1e-5)


def check_experiment_parser(text, path):
    experiment, _ = read_experiment(path)
    document = YAML(typ="safe", pure=True).load("\n".join(read_lines(path)))
    # The schema reads a numeric suffix or name, such as `source: 0`, as a string.
    expected_suffixes = [str(document[key]) for key in ("source", "target")]
    assert [experiment.source, experiment.target] == expected_suffixes
    names = [system.name for system in experiment.systems]
    assert len(set(names)) == len(names) > 0
    if "systems" in document:
        entries = document["systems"]
        expected_names = (entry if isinstance(entry, str) else entry["name"] for entry in entries)
        assert names == list(map(str, expected_names))
    if isinstance(seeds := document.get("seeds"), list):
        assert list(experiment.seeds) == list(map(int, seeds))
    for system in experiment.systems:
        experiment.resolve_overrides(system)  # It must not raise for a valid experiment.


def check_corpus_pairs(text, keys):
    pairs = list(read_pairs(CorpusSpec(**keys), "en", "ko"))
    assert all(isinstance(source, str) and isinstance(target, str) for source, target in pairs)
    assert "".join(target for _, target in pairs).count("가") <= text.count("가")


def check_detected_corpus_reader(text, path):
    check_corpus_pairs(text, {"path": str(path)})


def check_csv_reader(text, path):
    check_corpus_pairs(text, {"path": str(path), "format": "csv"})


def check_po_reader(text, path):
    check_corpus_pairs(text, {"path": str(path), "format": "po"})


def check_sgml_reader(text, path):
    check_corpus_pairs(text, {"source": str(path), "target": str(path)})


VALID_INPUTS = {
    check_detected_corpus_reader: [
        'Go.\t가.\t#1\n"Run ""now"""\t뛰어\t#2\nHi\t안녕\t#3',
        '{"translation": {"en": "a\\nb", "ko": "가"}, "id": 1}\n{"translation": {"en": null}}',
        '<tmx><tu><tuv xml:lang="en"><seg>a <ph>&lt;b></ph></seg></tuv>'
        '<tuv lang="ko-KR"><seg>가</seg></tuv></tu></tmx>',
        '<xliff srcLang="en" trgLang="ko"><segment state="final"><source><pc id="1">a</pc></source>'
        "<target>가</target></segment></xliff>",
        '<dataset><doc><src lang="en"><seg id="1">a</seg></src>'
        '<ref lang="ko"><seg id="1">가</seg></ref></doc></dataset>',
    ],
    check_csv_reader: ['id,English,ko\n1,"a, ""b""\nc",가\n2,d,나', "a;가\nb;나"],
    check_po_reader: [
        'msgid ""\nmsgstr "Language: ko\\n"\n\n#, fuzzy\nmsgid "a"\nmsgstr "가"\n\n'
        'msgctxt "c"\nmsgid "b"\nmsgid_plural "bs"\nmsgstr[0] "나"\n#~ msgid "d"\n#~ msgstr "다"'
    ],
    check_sgml_reader: ['<refset>\n<doc docid="d">\n<seg id="1">a &amp; &#10;b</seg>\n</doc>'],
    check_alignment_parser: ["0-0 1-2 2p3 4?1 10-11"],
    check_permutation_parser: ["3 0 2 1"],
    check_tree_parser: [f"{TREE}\n\n(S (X a))", "( (S\n  (NP a b)\n  (VP (V c))) )\n"],
    check_pattern_parser: [
        "@NP=n < (DT $+ NN=h) !>> VP | <<, /^(.)BZ$/#1%v",
        "S <... { NP ; VP <+(VP|NP) NN=a ; __ } : (=a ?> __=b)",
        "__=a [<-1 ~a | <<<2 fox | >2 _ROOT_ | <# VBZ] & .. /\\p{Lower}+\\Q.\\E/",
    ],
    check_script_parser: [
        "% rule: v\n% define: V = VBZ|VBD\nVP=p <1 (V=v $+ NP)\n\nmove v >-1 p\ninsert (X x) $- v",
        "NP=n < DT=d\n\n[relabel n /^(N)P/$1={d}/] [if exists d prune d]\n\nVBZ=v\n\nrelabel v |V|",
        "S=s < (VP=v < NP=n) < /^NP/=m\n\nadjoinF (A (B @) (C=c c)) v\ncoindex c n\nexcise s s",
        "VP < VBZ=a < NP=b\n\ncreateSubtree (Y (Z @)) a b\nreplace a b (W w)\nmoveprune b $+ a",
    ],
    check_nbest_parser: [
        "0 ||| a b ||| LM0= -3 TM0= -1 -2 ||| -4.5 ||| 0-0 1-1\n1 ||| c ||| LM0= -1 ||| -1",
        "log\nS-1\ta\nH-1\t-0.5\tb c\nD-1\t-0.5\tb c\nP-1\t-1 -2\nS-0\t\nH-0\t-1\t",
    ],
    check_arpa_parser: [
        "\\data\\\nngram 1=4\nngram 2=2\nngram 3=1\n\n\\1-grams:\n-99\t<s>\t-0.5\n-1\t</s>\n"
        "-1\ta\t-1\n-2\tb\n\n\\2-grams:\n-1\t<s> a\n-1\ta b\t-2\n\n\\3-grams:\n-1\ta b a\n\\end\\"
    ],
    check_experiment_parser: [
        "source: en\ntarget: ja\ndata: {train: a, valid: b, test: c, merges: 5}\nseeds: [1, 2]\n"
        "systems:\n  - baseline\n  - {name: x, system: osm, tags: source, decode: {beam: 2}}\n"
        "  - {name: learned, rescore: [lex]}\ntrain: {dropout: 0.2, --fp16: true}\nstage1: {}"
    ],
}


def mutate_input(examples, random):
    tokens = re.findall(r"\w+|\W", random.choice(examples))
    all_tokens = re.findall(r"\w+|\W", " ".join(examples))
    for _ in range(random.choice([0, 1, 1, 1, 2, 3, 6])):
        index, start = random.randrange(len(tokens) + 1), random.randrange(len(all_tokens))
        replacement = random.choice(
            [
                [],
                [random.choice(EDGE_CASE_TOKENS)],
                all_tokens[start : start + random.randint(1, 6)],
            ]
        )
        tokens[index : index + random.choice([0, 1, 1, 4])] = replacement
    return "".join(tokens)


@pytest.mark.parametrize("check", VALID_INPUTS)
def test_mutated_input_gives_valid_result_or_short_error(check, tmp_path):
    random, accepted_count = Random(SEED), 0
    for _ in range(CASE_COUNT):
        text = mutate_input(VALID_INPUTS[check], random)
        (tmp_path / "input").write_bytes(text.encode())
        try:
            check(text, tmp_path / "input")
            accepted_count += 1
        except ReorderError as error:
            assert str(error).count("\n") <= 1, repr(text)
        except Exception as error:
            raise AssertionError(repr(text)) from error
    assert CASE_COUNT / 10 < accepted_count < CASE_COUNT
