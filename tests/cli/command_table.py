"""A table of every command that reads a file, and a small corpus to run them on."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from grammar import Grammar

SMALL_NETWORK_FLAGS = (
    "--embedding-width 8 --hidden-width 8 --noise-samples 5 --epochs 1 --min-count 1"
)
_PHRASE_MODEL = shlex.quote(str(Path(__file__).parents[1] / "phrase_based/stored/model-1"))


class Command(NamedTuple):
    """A command line, where {en}, {xx}, {align} etc. are corpus files and {out} is the output."""

    line: str
    preserves_line_count: bool = False  # It writes one output line for each input line.
    takes_raw_text: bool = False
    parallel: bool = True  # Its input files must have equal line counts.

    @property
    def inputs(self):
        """The names of the corpus files that the command reads."""
        if "{prefix}" in self.line:
            return ["en", "xx", "align"]
        return [name for name in re.findall(r"\{(\w+)\}", self.line) if name in build_corpus()]


COMMANDS = {
    "tokenize": Command("tokenize -l en {en} -o {out}", True, takes_raw_text=True),
    "align": Command("align {en} {xx} -o {out}", True),
    "align --model": Command("align {en} {xx} --model {aligner} -o {out}", True),
    "streams": Command(
        "streams {en} {xx} {align} --kind osm --out-source {out} --out-target {out}.2", True
    ),
    "operations": Command("operations {en} {xx} {align} -o {out}", True),
    "prepare": Command(
        "prepare -s en -t xx --tokenized --align-suffix align --trainpref {prefix} --destdir {out}"
    ),
    "preorder train": Command("preorder train {en} {align} --epochs 1 --save-model {out}"),
    "preorder apply --model": Command("preorder apply {en} --model {preorderer} -o {out}", True),
    "preorder apply --rules": Command("preorder apply {en} --rules en-ja -o {out}", True),
    "preorder apply --trees": Command(
        "preorder apply {trees} --trees --rules {rules} -o {out}", True, parallel=False
    ),
    "tregex": Command("tregex NN {trees} -o {out}"),
    "tsurgeon": Command("tsurgeon {rules} {trees} -o {out}", True, parallel=False),
    "lm train": Command(
        f"lm train {{en}} {{xx}} {{align}} --kind osm {SMALL_NETWORK_FLAGS} --save-model {{out}}"
    ),
    "lm score": Command("lm score {en} {xx} {align} --model {lm} -o {out}", True),
    "lm rescore": Command(
        "lm rescore {en} {nbest} --model {lm} --aligner {aligner} --weights {weights} -o {out}",
        True,
        parallel=False,
    ),
    "phrase train": Command("phrase train {en} {xx} {align} --save-dir {out}"),
    "phrase decode": Command(f"phrase decode {_PHRASE_MODEL} {{en}} -o {{out}}", True),
    "translate": Command("translate {system} {en} -o {out}", True),
    "evaluate translations": Command("evaluate translations {xx} mine={hyp} -o {out}"),
    "evaluate links": Command("evaluate links {align} {gold} -o {out}", parallel=False),
    "evaluate order": Command("evaluate order {en} {align} {order} -o {out}"),
    "evaluate rules": Command("evaluate rules {trees} {align} --trees --rules {rules} -o {out}"),
    "show links": Command("show links {en} {xx} {align} -o {out}"),
    "show order": Command("show order {en} {order} -o {out}"),
}


def find_commands_reading(*names):
    """Return the commands that read any of the corpus files in `names`."""
    return [name for name, command in COMMANDS.items() if set(names) & set(command.inputs)]


def build_corpus(first_example=None, size=30):
    """Return the lines of each file. `first_example` is the (source, target, links) of line 1."""
    grammar = Grammar(7)
    pairs = [grammar.pair() for _ in range(size)]
    source, target, links = map(list, zip(first_example or pairs[0], *pairs[1:], strict=True))
    return {
        "en": source,
        "xx": target,
        "hyp": [line.replace("a ", "o ") for line in target],
        "align": links,
        "gold": links,
        "order": [" ".join(map(str, range(len(line.split()))[::-1])) for line in source],
        "trees": [line and f"(S (NN {') (NN '.join(line.split())}))" for line in source],
        "nbest": [
            f"{row} ||| {text} ||| LM0= -{rank} ||| -{rank}"
            for row, line in enumerate(target)
            for rank, text in enumerate([line, line.partition(" ")[2]], 1)
        ],
        "rules": ["% rule: last-first", "S=s <-1 (NN=stop < /^\\.$/)", "", "move stop >1 s"],
    }
