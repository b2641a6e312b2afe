"""A synthetic corpus: a little English, and an invented language that ends clauses with verbs.

A verb crosses its object and any clause inside that, so the reordering has a long range.
"""

import sys
from pathlib import Path
from random import Random

NOUNS = (
    "baker child doctor farmer fox horse judge king nurse owl pilot poet queen sailor thief wolf"
)
ADJECTIVES = "brave clever hungry old quiet small tall young"
VERBS = "calls feeds finds follows greets helps paints sees trusts warns"
REPORTING_VERBS = "believes hopes knows says"
LOCATIONS = "bridge forest garden harbour market tower"
PREPOSITIONS = "behind in near"
# The demo's vocabulary. The translation of a compound is unrelated to that of its parts.
COMPOUND_NOUNS = " ".join(
    prefix + noun
    for prefix in ("", "hill", "moon", "sea", "snow", "wood")
    for noun in NOUNS.split()
)

Word = tuple[str, int]  # A source word and an id that distinguishes its occurrences.
Phrase = tuple[list[Word], list[Word]]  # The same words in source order and in target order.


class Grammar:
    """Samples aligned sentence pairs.

    `is_hard` selects more nouns, and subjects with a relative clause or a prepositional phrase.
    """

    def __init__(self, seed: int, is_hard: bool = False) -> None:
        self._nouns = COMPOUND_NOUNS if is_hard else NOUNS
        self._subject_depth = int(is_hard)
        self._random = Random(seed)
        self._word_count = 0

    def pair(self) -> tuple[str, str, str]:
        """Sample a tokenized source, its translation and their word alignments."""
        source, target = self._sample_clause(depth=2)
        stop = self._sample_word(".")
        source, target = source + stop, target + stop
        links = sorted((source.index(word), position) for position, word in enumerate(target))
        return (
            " ".join(word for word, _ in source),
            " ".join(translate(word) for word, _ in target),
            " ".join(f"{i}-{j}" for i, j in links),
        )

    def _sample_word(self, choices: str) -> list[Word]:
        self._word_count += 1
        return [(self._random.choice(choices.split()), self._word_count)]

    def _sample_clause(self, depth: int) -> Phrase:
        subject, predicate = (
            self._sample_noun_phrase(self._subject_depth),
            self._sample_predicate(depth),
        )
        return subject[0] + predicate[0], subject[1] + predicate[1]

    def _sample_predicate(self, depth: int) -> Phrase:
        if depth and self._random.random() < 0.3:
            verb, that, clause = (
                self._sample_word(REPORTING_VERBS),
                self._sample_word("that"),
                self._sample_clause(depth - 1),
            )
            return verb + that + clause[0], clause[1] + that + verb
        verb, direct_object = self._sample_word(VERBS), self._sample_noun_phrase(depth)
        return verb + direct_object[0], direct_object[1] + verb

    def _sample_noun_phrase(self, depth: int) -> Phrase:
        adjective = self._sample_word(ADJECTIVES) if self._random.random() < 0.4 else []
        article, head = (
            self._sample_word("the"),
            adjective + self._sample_word(self._nouns),
        )  # The article is lost.
        random_value = self._random.random() if depth else 1
        if random_value < 0.25:
            who, predicate = self._sample_word("who"), self._sample_predicate(0)
            return article + head + who + predicate[0], predicate[1] + who + head
        if random_value < 0.5:
            preposition, the, location = (
                self._sample_word(PREPOSITIONS),
                self._sample_word("the"),
                self._sample_word(LOCATIONS),
            )
            return article + head + preposition + the + location, location + preposition + head
        return article + head, head


def translate(word: str) -> str:
    """Return the target word for `word`."""
    if word == ".":
        return word
    generator = Random(word)
    return "".join(generator.choice("kmnprstv") + generator.choice("aeiou") for _ in range(3))


def write_corpus(
    directory: Path,
    sizes: dict[str, int],
    seed: int = 1,
    is_hard: bool = False,
    max_words: int = sys.maxsize,
) -> None:
    """Write SPLIT.en, SPLIT.xx and SPLIT.align. No source occurs twice or exceeds `max_words`."""
    grammar = Grammar(seed, is_hard)
    pairs: dict[tuple[str, str, str], None] = {}
    while len(pairs) < sum(sizes.values()):
        if len((pair := grammar.pair())[0].split()) <= max_words:
            pairs[pair] = None
    remaining = list(pairs)
    Random(seed).shuffle(remaining)
    directory.mkdir(parents=True, exist_ok=True)
    for split, size in sizes.items():
        selected, remaining = remaining[:size], remaining[size:]
        for suffix, lines in zip(("en", "xx", "align"), zip(*selected, strict=True), strict=True):
            (directory / f"{split}.{suffix}").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]), {"train": 8000, "valid": 200, "test": 200}, is_hard=True)
