"""A dependency parse with spaCy's English labels, normalized for conversion to constituents."""

from collections.abc import Sequence

_FINAL_PUNCTUATION_TAGS = frozenset([".", "''", ":"])


class Dependencies:
    """A projective dependency parse. Nonprojective arcs are lifted, in place in `heads`.

    `left[h]` and `right[h]` list the dependents of word `h`. The head of a root is the root itself.
    """

    def __init__(
        self, words: Sequence[str], tags: list[str], heads: list[int], labels: list[str]
    ) -> None:
        self.words, self.tags, self.labels = words, tags, labels
        self.roots = [word for word, head in enumerate(heads) if word == head]
        if "''" in words:
            self._attach_quotes(heads)
        self._attach_final_punctuation(heads)
        while (word := _find_nonprojective_word(heads)) is not None:
            new_head = heads[heads[word]]
            if new_head == heads[word]:
                self.roots = sorted([*self.roots, word])
                new_head, labels[word] = word, "ROOT"
            heads[word] = new_head
        self.heads = heads
        self.left: list[list[int]] = [[] for _ in words]
        self.right: list[list[int]] = [[] for _ in words]
        for word, head in enumerate(heads):
            if word != head:
                (self.left if word < head else self.right)[head].append(word)
        if "conj" in labels:
            self._flatten_coordination()

    def find_coordination_start(self, dependents: list[int]) -> int:
        """Return the index in `dependents` of the first conjunct or its preceding connectives."""
        labels = self.labels
        for index, word in enumerate(dependents):
            if labels[word] == "conj":
                return self.find_connectives_start(dependents, index)
        return len(dependents)

    def find_connectives_start(self, dependents: list[int], index: int | None) -> int:
        """Return the index of the first comma or conjunction directly before `dependents[index]`.

        Returns `index` if there is none, and `len(dependents)` if `index` is None.
        """
        if index is None:
            return len(dependents)
        while index and self.labels[dependents[index - 1]] in ("cc", "punct"):
            if self.tags[dependents[index - 1]] in ("''", "-RRB-"):
                break
            index -= 1
        return index

    def _attach_quotes(self, heads: list[int]) -> None:
        """Attach both quotation marks to the quotation's head, so that it is one constituent."""
        start = None
        for end, word in enumerate(self.words):
            if word == "``":
                start = end
            elif word == "''" and start is not None:
                span = range(start + 1, end)
                span_heads = [
                    index for index in span if heads[index] not in span or heads[index] == index
                ]
                span_heads = [index for index in span_heads if self.labels[index] != "punct"]
                if len(span_heads) == 1 and start not in heads and end not in heads:
                    for quote_index in (start, end):
                        heads[quote_index], self.labels[quote_index] = span_heads[0], "punct"
                start = None

    def _attach_final_punctuation(self, heads: list[int]) -> None:
        """Attach sentence-final punctuation to the last root, regardless of its parsed head."""
        final_index = len(heads) - 1
        while final_index > 0 and self.tags[final_index] == "''":
            final_index -= 1
        if self.tags[final_index] in _FINAL_PUNCTUATION_TAGS and self.roots[-1] < final_index:
            for word in range(final_index, len(heads)):
                heads[word], self.labels[word] = self.roots[-1], "punct"

    def _flatten_coordination(self) -> None:
        """Attach all conjuncts to the first. spaCy attaches each to the previous conjunct."""
        for word in reversed(range(len(self.words))):
            head, dependents = self.heads[word], self.right[word]
            if self.labels[word] == "conj" and head < word:
                start = self.find_coordination_start(dependents)
                insertion_index = self.right[head].index(word) + 1
                self.right[head][insertion_index:insertion_index] = dependents[start:]
                del dependents[start:]


def _find_nonprojective_word(heads: list[int]) -> int | None:
    """Return the first word whose arc spans a word that its head does not dominate, or None."""
    for word, head in enumerate(heads):
        low, high = (word, head) if word < head else (head, word)
        for inner_word in range(low + 1, high):
            inner_head = heads[inner_word]
            if (
                inner_head < low or inner_head > high or inner_head == inner_word
            ) and not _is_dominated_by(inner_word, head, heads):
                return word
    return None


def _is_dominated_by(word: int, ancestor: int, heads: list[int]) -> bool:
    while word != ancestor and heads[word] != word:
        word = heads[word]
    return word == ancestor
