"""Measure how often a reordering model scores a pair strictly above a perturbed copy."""

import argparse
from random import Random

import numpy as np

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.lm.model import ReorderingModel
from fairseq_reorder.text.reader import read_lines


def swap_two_words(words: list[str], random: Random) -> list[int]:
    order = list(range(len(words)))
    first, second = random.sample(order, 2)
    order[first], order[second] = second, first
    return order


def shuffle_words(words: list[str], random: Random) -> list[int]:
    return random.sample(range(len(words)), len(words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, metavar="FILE", help="SRC TGT LINKS")
    parser.add_argument("--model", required=True)
    parser.add_argument("--draws", type=int, default=10, help="perturbed copies of each pair")
    args = parser.parse_args()
    model, random = ReorderingModel.load(args.model), Random(1)
    source, target, links = (list(read_lines(path)) * args.draws for path in args.files)
    original_scores = model.score(source, target, links)
    for label, side, perturb in (
        ("scrambled source", 0, shuffle_words),
        ("exchanged words", 1, swap_two_words),
    ):
        sides, moved = [list(source), list(target)], []
        for row, pairs in enumerate(parse_links(links)):
            words = sides[side][row].split()
            order = list(range(len(words)))
            while len(set(words)) > 1 and [words[index] for index in order] == words:
                order = perturb(words, random)
            sides[side][row] = " ".join(words[index] for index in order)
            pairs[:, side] = np.argsort(order)[pairs[:, side]]
            moved.append(" ".join(f"{i}-{j}" for i, j in pairs))
        for description, alignments in (("follow the words", moved), ("unchanged", links)):
            fraction = np.mean(original_scores > model.score(sides[0], sides[1], alignments))
            print(f"{label}, alignments {description}: {fraction:.1%}")


if __name__ == "__main__":
    main()
