import json
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from fairseq_reorder.errors import InputError, MissingExtraError, ReorderError
from fairseq_reorder.syntax.parsers import models
from fairseq_reorder.syntax.parsers.constituents import convert_to_constituents
from fairseq_reorder.syntax.parsers.dependencies import Dependencies
from fairseq_reorder.syntax.parsers.protocol import find_parser
from fairseq_reorder.syntax.parsers.treebank_tokens import convert_to_treebank_tokens
from fairseq_reorder.syntax.preorderer import RulePreorderer
from fairseq_reorder.syntax.trees import assign_word_indices

TABLE_3 = (
    "The Commission may, in any case, withdraw such products or substances "
    "in accordance with Article37(2)."
)


@pytest.fixture(scope="module")
def en_de_preorderer():
    with RulePreorderer.load("en-de", workers=1) as preorderer:
        yield preorderer


def reorder_text(preorderer, text):
    words = text.split()
    return " ".join(next(preorderer.reorder([words])).apply(words))


def test_ramm_table_3_example_from_raw_text(cli):
    process = cli("preorder", "apply", "--rules", "en-de", "--raw", stdin=TABLE_3)
    assert process.stdout == (
        "The Commission may , in any case , such products or substances "
        "in accordance with Article37 ( 2 ) withdraw .\n"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I know that he has read the book .", "I know that he the book read has ."),
        ("Then he read it .", "Then read he it ."),
        ("she hasn 't seen the film .", "she hasn the film 't seen ."),
        ("He has read “ Émile ” ( a novel ) .", "He has “ Émile ” ( a novel ) read ."),
        ("We will sell it and buy a house .", "We will it sell and a house buy ."),
        ("He has won it . She has lost it .", "He has it won . She has it lost ."),
    ],
)
def test_spacy_with_en_de_rules_reorders_sentence(en_de_preorderer, text, expected):
    assert reorder_text(en_de_preorderer, text) == expected


def test_random_tokens_are_parsed_without_failure(en_de_preorderer):
    rng = random.Random(1)
    tokens = "he has read it ( ) [ ] \" 't n . , &amp; &#32; -LRB- a(b) <unk> @@ 日本 \0 and that"
    sentences = [rng.choices(tokens.split(), k=rng.randrange(12)) for _ in range(300)]
    for words, result in zip(sentences, en_de_preorderer.apply_rules(sentences), strict=True):
        assert sorted(result.reordering.apply(words)) == sorted(words)
        assert result.status.name in ("REORDERED", "IN_ORDER", "LENGTH", "SYMBOLS"), result


def test_treebank_tokens_map_one_to_one():
    words = ["i", "can", "'t", '"', "(", "it", "&apos;s", "f(x)", '"', "doesn’t"]
    expected = ["I", "ca", "n't", "``", "-LRB-", "it", "'s", "f-x-", "''", "does"]
    assert convert_to_treebank_tokens(words) == expected


def test_question_is_converted_to_constituents():
    parse = Dependencies(
        ["what", "did", "he", "say", "to", "her", "?"],
        ["WP", "VBD", "PRP", "VB", "IN", "PRP", "."],
        [3, 3, 3, 3, 3, 4, 3],
        ["dobj", "aux", "nsubj", "ROOT", "prep", "pobj", "punct"],
    )
    assert str(convert_to_constituents(parse)) == (
        "(ROOT (SBARQ (WHNP (WP what)) (SQ (VBD did) (NP (PRP he)) "
        "(VP (VB say) (PP (IN to) (NP (PRP her))))) (. ?)))"
    )


def test_conversion_preserves_word_order_of_random_dependencies():
    rng = random.Random(1)
    tags = [
        "VBZ",
        "VB",
        "VBG",
        "MD",
        "TO",
        "NN",
        "JJ",
        "RB",
        "IN",
        "WP",
        "WRB",
        "CC",
        ",",
        ".",
        "''",
    ]
    labels = [
        "nsubj",
        "aux",
        "conj",
        "conj",
        "cc",
        "punct",
        "prep",
        "pobj",
        "mark",
        "relcl",
        "acl",
        "ccomp",
        "compound",
        "det",
        "case",
    ]
    for _ in range(3000):
        length = rng.randint(1, 10)
        order = rng.sample(range(length), length)
        heads = [0] * length
        for rank, word in enumerate(order):
            heads[word] = rng.choice(order[:rank]) if rank and rng.random() < 0.95 else word
        names = [
            "ROOT" if head == index else rng.choice(labels) for index, head in enumerate(heads)
        ]
        words = list(map(str, range(length)))
        words = [rng.choice([word, word, "``", "''"]) for word in words]
        tree = convert_to_constituents(
            Dependencies(words, rng.choices(tags, k=length), heads, names)
        )
        assert assign_word_indices(tree) == words


class CoreNlpStub(BaseHTTPRequestHandler):
    """A stub of the documented CoreNLP server API that returns a fixed tree structure."""

    def do_POST(self):
        properties = json.loads(parse_qs(urlsplit(self.path).query)["properties"][0])
        assert properties["tokenize.whitespace"] == "true" and "parse" in properties["annotators"]
        words = self.rfile.read(int(self.headers["Content-Length"])).decode().split()
        if "slow" in words:
            self.send_error(500, "CoreNLP request timed out. Your document may be too long.")
            return
        noun_leaves = " ".join(f"(NN {word})" for word in words[3:] if word != "dropped")
        parse = (
            f"(ROOT\n  (S\n    (NP (PRP {words[0]}))\n"
            f"    (VP (VBZ {words[1]})\n      (VP (VBN {words[2]}) (NP {noun_leaves})))))"
        )
        if "unparsable" in words:
            parse = f"(X {' '.join(f'(XX {word})' for word in words)})"
        tokens = [{"index": index, "word": word} for index, word in enumerate(words, 1)]
        body = json.dumps({"sentences": [{"index": 0, "parse": parse, "tokens": tokens}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def test_corenlp_client_handles_parse_and_server_failures(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), CoreNlpStub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        preorderer = RulePreorderer.load("en-de", f"http://127.0.0.1:{server.server_port}")
        assert (
            reorder_text(preorderer, "he has read Émile ( 1762 )") == "he has Émile ( 1762 ) read"
        )
        for unparsed in ("he has read slow books", "he has read dropped books", "it is unparsable"):
            assert reorder_text(preorderer, unparsed) == unparsed
        assert "3 parser failed" in str(preorderer.summary)
        server.shutdown()
    with pytest.raises(InputError, match="cannot reach a CoreNLP parser"):
        reorder_text(preorderer, "he has read it")


@pytest.mark.full
def test_bllip_parser_reorders_sentence():
    with RulePreorderer.load("en-de", "bllip", workers=1) as preorderer:
        assert reorder_text(preorderer, "") == ""
        assert reorder_text(preorderer, "He has read the café ( menu ) .") == (
            "He has the café ( menu ) read ."
        )


def test_missing_parser_or_model_error_includes_install_command(monkeypatch):
    with pytest.raises(InputError, match="-m spacy download xx_absent"):
        find_parser("spacy:xx_absent")
    monkeypatch.setitem(sys.modules, "en_core_web_sm", None)
    with pytest.raises(InputError, match=r"-m fairseq_reorder\.syntax\.parsers\.models$"):
        find_parser("spacy")
    monkeypatch.setitem(sys.modules, "bllipparser", None)
    with pytest.raises(MissingExtraError, match=r"\[bllip\].*pip install bllipparser$"):
        find_parser("bllip")


@pytest.mark.parametrize("client", ["conda", None])
def test_model_installation_is_idempotent(monkeypatch, tmp_path, client):
    commands = []

    def fake_run(command, **options):
        commands.append(command)
        if len(commands) > 1:  # The first download fails.
            root = Path(options["env"]["CONDA_PKGS_DIRS"], "package") if client else tmp_path
            model = root / "models" / models.BLLIP_MODEL / "parser"
            model.mkdir(parents=True)
            (model / "terms.txt").touch()
        return models.subprocess.CompletedProcess(command, int(len(commands) == 1))

    monkeypatch.setattr(models, "_NLTK_DATA", tmp_path)
    monkeypatch.setattr(models.shutil, "which", lambda name: client)
    monkeypatch.setattr(models.subprocess, "run", fake_run)
    with pytest.raises(ReorderError, match="could not download"):
        models.install_model("bllip")
    models.install_model("bllip")
    models.install_model("bllip")
    assert [command[0] for command in commands] == [client or sys.executable] * 2
    assert [path.name for path in (tmp_path / "models").iterdir()] == [models.BLLIP_MODEL]
