"""Compare parsers on a treebank: bracket F1, tau after reordering, and time.

    python benchmarks/parsers.py TREES [--parsers spacy bllip URL] [--rules en-ja]

Tau is measured against the order that the same rules give on the correct trees. The last columns
time the whole `preorder apply` command.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.alignment.ranks import target_ranks
from fairseq_reorder.evaluation.order_scores import score_orders
from fairseq_reorder.syntax.engine.reordering import reorder_tree
from fairseq_reorder.syntax.parsers.protocol import find_parser
from fairseq_reorder.syntax.parsers.treebank_tokens import convert_to_treebank_tokens
from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.settings import SentenceLimits
from fairseq_reorder.syntax.tree_reader import read_trees
from fairseq_reorder.syntax.trees import (
    Node,
    assign_word_indices,
    parse_sentence_tree,
    strip_annotations,
)
from fairseq_reorder.syntax.tsurgeon.script import Script
from fairseq_reorder.text.ragged import Ragged

PUNCTUATION = {",", ":", ".", "``", "''"}
BATCH_SIZE = 150


def count_brackets(tree: Node, counted: set[int]) -> Counter[tuple[str, int, int]]:
    """Count labeled spans as evalb does: no root, no tags, no punctuation, PRT as ADVP."""
    spans: Counter[tuple[str, int, int]] = Counter()
    for node in tree.traverse_preorder()[1:]:
        if node.children and node.children[0].children:
            inside = [leaf.word_index for leaf in node.get_leaves() if leaf.word_index in counted]
            if inside:
                spans[node.label.replace("PRT", "ADVP"), inside[0], inside[-1]] += 1
    return spans


def compute_bracket_f1(gold: list[Node], parsed: list[Node | None]) -> float:
    match_count = total = 0
    for gold_tree, tree in zip(gold, parsed, strict=True):
        tagged = (
            (leaf.word_index, leaf.parent.label) for leaf in gold_tree.get_leaves() if leaf.parent
        )
        counted = {word for word, tag in tagged if tag not in PUNCTUATION}
        expected, actual = (
            count_brackets(gold_tree, counted),
            count_brackets(tree, counted) if tree else Counter(),
        )
        match_count += (expected & actual).total()
        total += expected.total() + actual.total()
    return 200 * match_count / total


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("trees")
    options.add_argument("--parsers", nargs="+", default=["spacy", "bllip"])
    options.add_argument("--rules", nargs="+", default=["en-de", "en-ja", "en-zh"])
    options.add_argument("--text", type=Path, help="Tokenized text on which to time the command.")
    arguments = options.parse_args()
    read = [parse_sentence_tree(text) for _, text in read_trees(arguments.trees)]
    gold, sentences = map(
        list, zip(*(s for s in read if not SentenceLimits().get_skip_status(s[1])), strict=True)
    )
    for tree in gold:
        strip_annotations(tree)
    scripts = {name: Script.load(find_rules(name)) for name in arguments.rules}
    lengths = list(map(len, sentences))

    def predict_orders(script: Script, trees: list[Node | None]) -> list[list[int]]:
        return [
            list(
                reorder_tree(script, tree, words).reordering.permutation
                if tree
                else range(len(words))
            )
            for tree, words in zip(trees, sentences, strict=True)
        ]

    references = {}
    for name, script in scripts.items():
        gold_orders = predict_orders(script, [tree.copy() for tree in gold])
        links = [[(word, position) for position, word in enumerate(order)] for order in gold_orders]
        references[name] = target_ranks(Ragged.from_rows(links, 2), lengths)
        print(f"{name}: the unchanged order has tau {score_orders(references[name]).tau:.3f}")

    for parser_name in arguments.parsers:
        parser = find_parser(parser_name)()
        treebank_tokens = list(map(convert_to_treebank_tokens, sentences))
        start = time.thread_time()
        batches = (
            treebank_tokens[offset : offset + BATCH_SIZE]
            for offset in range(0, len(treebank_tokens), BATCH_SIZE)
        )
        parsed = [tree for batch in batches for tree in parser.parse(batch)]
        parsing = time.thread_time() - start
        for tree in filter(None, parsed):
            assign_word_indices(tree)
        print(
            f"{parser_name}: {len(gold)} sentences, F1 {compute_bracket_f1(gold, parsed):.1f}, "
            f"{len(gold) / parsing:.0f} a CPU second"
        )
        for name, script in scripts.items():
            copies = [tree and tree.copy() for tree in parsed]
            start = time.thread_time()
            predicted = predict_orders(script, copies)
            time_fraction = (time.thread_time() - start) / parsing
            tau = score_orders(references[name], predicted).tau
            print(
                f"  {name}: tau {tau:.3f}; the rules take {time_fraction:.1%} of the parser's time"
            )
        with tempfile.TemporaryDirectory() as temporary_directory:
            text = arguments.text or Path(temporary_directory, "text")
            if not arguments.text:
                text.write_text("".join(f"{' '.join(words)}\n" for words in sentences))
            command = ["preorder", "apply", text, "--parser", parser_name]
            print(f"  command: {measure(REORDER, *command, '--rules', arguments.rules[0])}")


if __name__ == "__main__":
    main()
