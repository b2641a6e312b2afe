"""Tests operation sequences, streams and the Moses export."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_reorder.alignment.corpus import encode_aligned_block
from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.errors import InputError
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.extraction import build_target_order_sequences
from fairseq_reorder.streams.formatting import make_streams
from fairseq_reorder.streams.tags import GAP, JUMP_BACK, JUMP_FORWARD, STREAM_KINDS
from fairseq_reorder.text.escaping import strip_tags
from fairseq_reorder.text.vocabulary import Vocabulary

EXAMPLE = (
    "noch weiter gehen zu wollen , wäre ebenso unverantwortlich",
    "it would be just as irresponsible to wish to go further",
    "6-1 6-2 7-3 7-4 8-5 3-6 4-7 2-8 2-9 0-10 1-10",
)
EXPECTED = {
    "osm": (
        "<gap> wäre ebenso unverantwortlich <jb1> <gap> zu wollen , <jb1> <gap> gehen <jb1> noch "
        "weiter",
        "it <gap> would be just as irresponsible <jb1> <gap> to wish <jb1> <gap> to go <jb1> "
        "further",
    ),
    "lexreo": (
        "<fd> wäre ebenso unverantwortlich <bd> zu wollen , <bd> gehen <bd> noch weiter",
        "it <fd> would be just as irresponsible <bd> to wish <bd> to go <bd> further",
    ),
    "lex": ("wäre ebenso unverantwortlich zu wollen , gehen noch weiter", EXAMPLE[1]),
}


def make_pair_streams(source, target, links, kind, **options):
    return tuple(side[0] for side in make_streams([source], [target], [links], kind, **options))


def write_files(directory, *texts):
    for name, text in zip("stl", texts, strict=True):
        (directory / name).write_text(text + "\n")
    return [directory / name for name in "stl"]


def compute_reference_cepts(target, links):
    """Compute contiguous cepts with a naive reference implementation."""
    while True:
        cepts = []
        for i, j in links:
            connected = [cept for cept in cepts if i in cept[0] or j in cept[1]]
            cepts = [cept for cept in cepts if cept not in connected]
            cepts.append(
                ({i}.union(*(s for s, _ in connected)), {j}.union(*(t for _, t in connected)))
            )
        kept = set()
        for _, words in cepts:
            spans = []
            for j in sorted(words):
                spans += [] if j - 1 in words else [[]]
                spans[-1].append(j)
            kept.update(max(spans, key=lambda span: sum(len(target[j]) for j in span)))
        if all(j in kept for _, j in links):
            return sorted((sorted(s), sorted(t)) for s, t in cepts)
        links = [(i, j) for i, j in links if j in kept]


def execute_operations(entries, words):
    """Execute operations without knowing positions, and return the source, target and cepts."""
    source_slots, cursor, target, cepts, pending_words = [], 0, [], [], []
    for operation, value in entries:
        if operation in (op.FIRST_TARGET, op.FURTHER_TARGET, op.TARGET_ONLY):
            cepts += [[]] if operation == op.FIRST_TARGET else []
            if operation != op.TARGET_ONLY:
                cepts[-1].append(len(target))
            target.append(words[value])
        elif operation == op.FURTHER_SOURCE:
            pending_words.append(value)
        elif operation == op.MOVE and value == JUMP_FORWARD:
            cursor = len(source_slots)
        elif operation == op.MOVE and value != GAP:
            cursor = [index for index, slot in enumerate(source_slots) if slot is None][
                value - JUMP_BACK
            ]
            del source_slots[cursor]
        elif operation != op.ORIENTATION:
            cept = None if operation == op.SOURCE_ONLY else len(cepts) - 1
            word = pending_words.pop(0) if operation == op.CONTINUE_CEPT else value
            source_slots.insert(cursor, None if operation == op.MOVE else (words[word], cept))
            cursor += 1
    source_positions = [
        [index for index, (_, word_cept) in enumerate(source_slots) if word_cept == cept]
        for cept in range(len(cepts))
    ]
    return (
        [word for word, _ in source_slots],
        target,
        sorted(zip(source_positions, cepts, strict=True)),
    )


def check_invariants(sources, targets, link_lines):
    vocabulary = Vocabulary()
    block = encode_aligned_block(sources, targets, parse_links(link_lines), vocabulary)
    sequences, words = build_target_order_sequences(block, vocabulary), vocabulary.get_words()
    for source, target, links, entries in zip(
        sources, targets, block.links, sequences, strict=True
    ):
        expected = (
            source.split(),
            target.split(),
            compute_reference_cepts(target.split(), links.tolist()),
        )
        assert execute_operations(entries.tolist(), words) == expected
    for kind in STREAM_KINDS:
        streams = make_streams(sources, targets, link_lines, kind)
        assert [strip_tags(line) for line in streams.target] == targets
        for stream, source in zip(streams.source, sources, strict=True):
            assert sorted(strip_tags(stream).split()) == sorted(source.split())


@st.composite
def generate_pairs(draw):
    sentence = st.lists(st.sampled_from(["a", "bb", "猫", "dddd", "<gap>", "<sw>\\"]), max_size=10)
    source, target = draw(sentence), draw(sentence)
    possible = [f"{i}-{j}" for i in range(len(source)) for j in range(len(target))]
    links = draw(st.lists(st.sampled_from(possible), max_size=14)) if possible else []
    return " ".join(source), " ".join(target), " ".join(links)


@settings(max_examples=120)
@given(st.lists(generate_pairs(), min_size=1, max_size=6))
def test_invariants_hold(corpus):
    check_invariants(*map(list, zip(*corpus, strict=True)))


def test_invariants_hold_on_tanaka(shared):
    paths = (shared / f"data/tanaka-enja/train.{suffix}" for suffix in ("en", "ja", "align"))
    check_invariants(*(path.read_text().splitlines() for path in paths))


@pytest.mark.parametrize("kind", STREAM_KINDS)
def test_streams_match_paper_example(cli, tmp_path, kind):
    assert make_pair_streams(*EXAMPLE, kind) == EXPECTED[kind]
    outputs = "--out-source", tmp_path / "out", "--out-target", "-"
    result = cli("streams", *write_files(tmp_path, *EXAMPLE), "--kind", kind, *outputs)
    assert ((tmp_path / "out").read_text(), result.stdout) == tuple(
        f"{s}\n" for s in EXPECTED[kind]
    )


def test_tags_can_be_restricted_to_one_side():
    assert make_pair_streams(*EXAMPLE, "osm", tags="source") == (EXPECTED["osm"][0], EXAMPLE[1])
    assert make_pair_streams(*EXAMPLE, "osm", tags="target") == (
        EXPECTED["lex"][0],
        EXPECTED["osm"][1],
    )


def test_orientations_ignore_unaligned_words():
    assert (
        make_pair_streams("a u b v c", "B A C", "2-0 0-1 4-2", "lexreo")[0]
        == "<fd> b v <sw> a u <fd> c"
    )
    assert make_pair_streams("u a v b", "A B", "1-0 3-1", "lexreo")[0] == "u a v b"


def test_only_moses_export_loses_target_order(cli, tmp_path):
    pair = "a b", "X Y Z", "0-0 0-2 1-1"
    assert make_pair_streams(*pair, "osm") == ("a b", "X Y Z")
    assert (
        cli("operations", *write_files(tmp_path, *pair)).stdout
        == "_TRANS_X^_^Z_TO_a _TRANS_Y_TO_b \n"
    )


def test_generate_identical_uses_corpus_wide_counts_from_stdin(cli, tmp_path):
    text = "once twice\n" + "\n" * 10_000 + "twice\nu"
    _, target, links = write_files(tmp_path, "", text, "0-0 1-1\n" + "\n" * 10_000 + "0-0\n")
    lines = cli("operations", "-", target, links, stdin=text).stdout.split("\n")
    assert lines[:2] == ["_TRANS_SLF_ _TRANS_twice_TO_twice ", ""]
    assert lines[-2] == "_INS_u _DEL_u "


def test_operations_match_moses(cli, shared):
    directory = shared / "reference/moses-osm"
    result = cli(
        "operations", *(directory / f"corpus.{name}.gz" for name in ("src", "tgt", "align"))
    )
    assert result.stdout == gzip.decompress((directory / "corpus.ops.gz").read_bytes()).decode()


def test_length_limit_applies_only_to_aligned_lines():
    line = " ".join(["w"] * 200_000)
    assert make_pair_streams(line, "x", "", "osm") == (line, "x")
    with pytest.raises(InputError, match="limit is 10000"):
        make_pair_streams(line, "x", "0-0", "osm")


def test_invalid_links_create_no_output_files(cli, tmp_path):
    outputs = "--out-source", tmp_path / "a", "--out-target", tmp_path / "b"
    result = cli(
        "streams", *write_files(tmp_path, "a", "b", "1-1"), "--kind", "osm", *outputs, fails=True
    )
    assert "line 1: link 1-1 is out of range" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["l", "s", "t"]
