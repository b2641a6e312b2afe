import json
import os
import pickle
import subprocess
import sys

import pytest

from fairseq_reorder.syntax.engine.results import Status
from fairseq_reorder.syntax.preorderer import RulePreorderer
from fairseq_reorder.syntax.settings import SentenceLimits

# A fake `bllipparser` module that fails when a sentence contains a trigger word.
FAKE_PARSER_SOURCE = """
import os, pathlib, time, types

class RerankingParser:
    def load_parser_model(self, directory, **options):
        self.directory = pathlib.Path(directory)
        (self.directory / f"{os.getpid()}.pid").touch()

    def parse(self, words):
        print("noise on standard output")
        if "crash" in words:
            os._exit(139)
        if "raise" in words:
            raise ValueError("no")
        while "loop" in words:
            pass
        if "wait" in words:
            (self.directory / "waiting").touch()
            time.sleep(1000)
        leaves = " ".join(f"(NN {word})" for word in words[1:])
        tree = f"(S1 (S (VP (VB {words[0]}) (NP {leaves}))))"
        return [] if "reject" in words else [types.SimpleNamespace(ptb_parse=tree)]
"""
EXAMPLE_TREE = "(S (NP (PRP he)) (VP (VBZ has) (VP (VBN read) (NP (DT the) (NN book)))))"


@pytest.fixture
def fake_parser(tmp_path, monkeypatch):
    (tmp_path / "bllipparser.py").write_text(FAKE_PARSER_SOURCE)
    (tmp_path / "terms.txt").touch()
    monkeypatch.syspath_prepend(tmp_path)
    return f"bllip:{tmp_path}"


def get_worker_liveness(directory):
    """Return, for each worker with a PID file in `directory`, whether it is still running."""
    states = [
        subprocess.run(["ps", "-o", "stat=", "-p", path.stem], capture_output=True).stdout
        for path in directory.glob("*.pid")
    ]
    return [bool(state) and b"Z" not in state for state in states]


@pytest.mark.parametrize(
    ("word", "status"),
    [
        ("crash", Status.CRASHED),
        ("raise", Status.CRASHED),
        ("loop", Status.TIMED_OUT),
        ("wait", Status.TIMED_OUT),
        ("reject", Status.PARSER_FAILED),
    ],
)
def test_failure_affects_only_one_sentence(fake_parser, word, status):
    sentences = [["read", "it"], ["read", word], ["read", "this"]]
    with RulePreorderer.load(
        "en-ja", fake_parser, limits=SentenceLimits(timeout_seconds=0.4)
    ) as preorderer:
        assert [reordering.permutation for reordering in preorderer.reorder(sentences)] == [
            [1, 0],
            [0, 1],
            [1, 0],
        ]
    assert preorderer.summary.counts == {Status.REORDERED: 2, status: 1}


def test_workers_preserve_input_order_and_persist_until_closed(fake_parser, tmp_path):
    sentences = [["read", *["it"] * (index % 50 + 1)] for index in range(600)]
    with RulePreorderer.load("en-ja", fake_parser, workers=2) as preorderer:
        for _ in range(2):
            for words, order in zip(sentences, preorderer.reorder(sentences), strict=True):
                assert order.permutation == [*range(1, len(words)), 0]
        assert get_worker_liveness(tmp_path) == [True, True]
    assert get_worker_liveness(tmp_path) == [False, False]


def test_unfinished_iterator_does_not_affect_next_call(fake_parser):
    with RulePreorderer.load("en-ja", fake_parser, workers=1) as preorderer:
        infinite_stream = preorderer.reorder(iter(lambda: ["read", "it"], None))
        assert next(infinite_stream).permutation == [1, 0]
        for _ in range(2):
            assert [
                reordering.permutation for reordering in preorderer.reorder([["a", "b", "c"]])
            ] == [[1, 2, 0]]
            infinite_stream.close()


def test_unpickled_copy_has_separate_workers_that_stop_on_deletion(fake_parser, tmp_path):
    preorderer = RulePreorderer.load("en-ja", fake_parser)
    assert len(list(preorderer.reorder([["read", "it"]]))) == 1
    copy = pickle.loads(pickle.dumps(preorderer))
    assert next(copy.reorder([["read", "it"]])).permutation == [1, 0]
    del preorderer, copy
    assert get_worker_liveness(tmp_path) == [False, False]


def test_workers_exit_when_forking_script_without_main_guard_is_killed(
    fake_parser, tmp_path, wait_until
):
    (tmp_path / "script.py").write_text(f"""
import os, sys
from fairseq_reorder.syntax.preorderer import RulePreorderer
preorderer = RulePreorderer.load("en-ja", {fake_parser!r})
def print_reordered(*words):
    print(*list(preorderer.reorder([words]))[0].apply(words), flush=True)
print_reordered("read", "before")
if os.fork() == 0:
    print_reordered("read", "child")
    sys.exit()
os.wait()
print_reordered("read", "after")
print_reordered("read", "wait")
""")
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE
    ) as script:
        assert wait_until((tmp_path / "waiting").exists)
        script.kill()
        assert script.stdout.read() == b"before read\nchild read\nafter read\n"
    assert wait_until(lambda: get_worker_liveness(tmp_path) == [False, False])


def test_sentences_outside_limits_are_skipped(fake_parser):
    sentences = [[], ["go"], ["a"] * 5, ["a", "*", "#"], ['"', "go", "on", '"']]
    with RulePreorderer.load("en-ja", fake_parser, limits=SentenceLimits(2, 4)) as preorderer:
        statuses = [result.status for result in preorderer.apply_rules(sentences)]
    assert statuses == [*[Status.LENGTH] * 3, Status.SYMBOLS, Status.REORDERED]


def test_apply_to_trees(cli):
    command = ["preorder", "apply", "--rules", "en-ja", "--trees"]
    process = cli(*command, "--explain", stdin=f"{EXAMPLE_TREE}\n\n(X (Y \x1b[2J))\n")
    assert process.stdout == "he _ga the book read has\n\n\x1b[2J\n"
    trace_lines = [" ".join(line.split()) for line in process.stderr.split("\n")]
    assert "complements-before-verb he _ga has the book read" in trace_lines
    assert "3 sentences: 1 reordered, 1 already in order, 1 outside the length" in process.stderr
    assert "\x1b" not in process.stderr
    assert cli(*command, "--permutation", stdin=EXAMPLE_TREE).stdout == "0 3 4 2 1\n"


def test_nonterminating_rule_is_reported_and_order_is_unchanged(cli, tmp_path):
    (tmp_path / "my rules").write_text("% rule: swap\nNP < (__=a $+ __=b)\n\nmove a $- b\n")
    process = cli(
        "preorder", "apply", "--rules", tmp_path / "my rules", "--trees", stdin=EXAMPLE_TREE
    )
    assert process.stdout == "he has read the book\n"
    assert (
        "1 rule failed" in process.stderr and "rule swap (my rules, line 2) would" in process.stderr
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either --model or --rules"),
        (["--rules", "en-xx"], "nor one of the rule sets en-de, en-ja"),
        (["--rules", "en-de", "--parser", "other"], "unknown parser"),
        (["--rules", "en-de", "--trees", "--raw"], "--trees and --raw are mutually exclusive"),
        (["--rules", "en-de", "--trees"], "line 1: expected a tree"),
        (["--model", os.devnull, "--explain"], "go with --rules"),
    ],
)
def test_apply_rejects_invalid_arguments(cli, arguments, message):
    assert message in cli("preorder", "apply", *arguments, stdin="some text\n", fails=True).stderr


def test_each_rule_is_scored(cli, tmp_path):
    alignment_path = tmp_path / "links"
    alignment_path.write_text("0-0 1-4 2-3 3-1 4-2\n")
    command = ["evaluate", "rules", "-", alignment_path, "--rules", "en-ja", "--trees"]
    report = json.loads(cli(*command, "--json", stdin=EXAMPLE_TREE).stdout)
    assert report["unchanged"]["tau"] == 0.5
    assert [
        (rule["name"], rule["better"], rule["tau"]) for rule in report["rules"] if rule["fired"]
    ] == [
        ("subject-marker", 0, 0.5),
        ("complements-before-verb", 1, 0.7),
        ("auxiliary-after-verb", 1, 1.0),
    ]
    assert "1.0000  +0.3000" in cli(*command, stdin=EXAMPLE_TREE).stdout
    assert (
        "has 2 sentences, but"
        in cli(*command, stdin=f"{EXAMPLE_TREE}\n{EXAMPLE_TREE}", fails=True).stderr
    )
