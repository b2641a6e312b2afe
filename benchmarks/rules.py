"""Trees a second of `tsurgeon`, beside Stanford's Java Tsurgeon on the same rules and trees.

python benchmarks/rules.py TREES --classpath stanford-tregex.jar [--rules en-de]
"""

import argparse
import re
import tempfile
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.tree_reader import read_trees
from fairseq_reorder.syntax.trees import parse_sentence_tree, strip_annotations
from fairseq_reorder.syntax.tregex.grammar import NAME_PATTERN
from fairseq_reorder.syntax.tregex.labels import REGEX_PATTERN
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.text.reader import read_lines

JAVA_CLASS = "edu.stanford.nlp.trees.tregex.tsurgeon.Tsurgeon"
ALTERNATIVE = f"{REGEX_PATTERN}|{NAME_PATTERN}"


def write_stanford_rules(rules: Path, directory: Path) -> list[Path]:
    """Write one file for each rule, with macros expanded, as Java needs them."""
    macros = Script.load(rules).macros

    def expand_macros(description: re.Match[str]) -> str:
        names, expressions = [], []
        for part in re.finditer(ALTERNATIVE, description[0]):
            if part[0] in macros:
                names += sorted(macros[part[0]].names)
                expressions += [expression.pattern for expression in macros[part[0]].expressions]
            elif part[1]:
                expressions.append(part[1])
            else:
                names.append(part[0])
        if not expressions:
            return "|".join(names)
        return "/" + "|".join(expressions + [f"^{name}$" for name in names]) + "/"

    code = "\n".join(line for line in read_lines(rules) if not line.startswith("%"))
    blocks = re.split(r"\n\n+", code.strip())
    files = []
    for pattern, operations in zip(blocks[::2], blocks[1::2], strict=True):
        pattern = re.sub(rf"(?:{ALTERNATIVE})(?:\|(?:{ALTERNATIVE}))*", expand_macros, pattern)
        files.append(directory / f"rule{len(files)}")
        files[-1].write_text(f"{' '.join(pattern.split())}\n\n{operations}\n")
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees")
    parser.add_argument("--classpath", required=True, help="Where Stanford's classes are.")
    parser.add_argument("--rules", nargs="+", default=["en-de", "en-ja", "en-zh-ofpp"])
    parser.add_argument("--repeat", type=int, default=1, help="Copies of the trees to edit.")
    arguments = parser.parse_args()
    plain = []
    for _, text in read_trees(arguments.trees):
        tree, words = parse_sentence_tree(text)
        strip_annotations(tree)
        plain += [f"{tree}\n"] * bool(words)
    plain *= arguments.repeat
    for name in arguments.rules:
        with tempfile.TemporaryDirectory() as temporary_directory:
            trees, ours, theirs = (
                Path(temporary_directory, file) for file in ("trees", "ours", "theirs")
            )
            trees.write_text("".join(plain))
            files = write_stanford_rules(find_rules(name), Path(temporary_directory))
            java = ["java", "-cp", arguments.classpath, JAVA_CLASS, "-encoding", "UTF-8", "-s"]
            peer = measure(*java, "-treeFile", trees, *files, stdout=theirs)
            our_usage = measure(REORDER, "tsurgeon", name, trees, stdout=ours)
            same = sum(a == b for a, b in zip(read_lines(ours), read_lines(theirs), strict=True))
        print(f"{name}: {len(files)} rules, {len(plain)} trees, {same} edited identically")
        for label, usage in (("Java", peer), ("ours", our_usage)):
            print(f"  {label} {usage} {len(plain) / usage.cpu:7.0f} trees a CPU second")
        print(
            f"  speed ratio: {peer.wall / our_usage.wall:.2f} by wall time, "
            f"{peer.cpu / our_usage.cpu:.2f} by CPU time"
        )


if __name__ == "__main__":
    main()
