"""Inserts a source's copied words and inline tags into its translation, by word alignment."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fairseq_reorder.text.markup import find_tag_spans, parse_tag
from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.tokenization.spacing import Sentence, SpacingTable

_MIN_LINK_SCORE = 0.05
_DISTORTION_WEIGHT = 0.1
_SWAP_WEIGHT = 0.5  # The weight of an aligned neighbor in swapped order; monotone order has 1.
_LANGUAGE_SPECIFIC_SPACING = frozenset(":;!?")  # French puts a space before these.


@dataclass(eq=False)
class _Token:
    word: str
    joined: bool
    source_index: int | None = None  # Of the source word that it copies or translates.
    depth_change: int = 0  # 1 for the opening tag of a pair, and -1 for the closing one.


def insert_copied_words(
    source: Sentence,
    is_copied: list[bool],
    translation: Sentence,
    scores: np.ndarray,
    spacing: SpacingTable | None,
) -> Sentence:
    """Return `translation` with each `is_copied` word of `source` once, and its tags nested alike.

    `scores[i, j]`, from 0 to 1, rates translation word j as a translation of source word i.
    `spacing` is None for tokenized text.
    """
    editor = _TranslationEditor(source, is_copied, spacing)
    editor.align(translation, scores)
    editor.insert_words()
    editor.adjust_spacing()
    editor.insert_tags()
    tokens = editor.tokens
    return Sentence([token.word for token in tokens], [token.joined for token in tokens])


class _TranslationEditor:
    def __init__(self, source: Sentence, is_copied: list[bool], spacing: SpacingTable | None):
        self._words, self._joined = source.words, [*source.joined, False]
        self._is_copied, self._spacing = is_copied, spacing
        self._tags = [
            parse_tag(word) if copied else None
            for word, copied in zip(source.words, is_copied, strict=True)
        ]
        self.tokens: list[_Token] = []

    def align(self, translation: Sentence, scores: np.ndarray) -> None:
        """Align the translation's words to the source, and drop copies that are in excess."""
        unmatched: dict[str, list[int]] = {}
        for index in np.flatnonzero(self._is_copied).tolist():
            unmatched.setdefault(self._words[index], []).extend(
                [] if self._tags[index] else [index]
            )
        scores = scores * ~np.array(self._is_copied)[:, None]
        word_indices = [index for index, tag in enumerate(self._tags) if not tag]
        links = _align_words(scores[word_indices])
        for position, (word, joined) in enumerate(zip(*translation, strict=True)):
            if word not in unmatched:
                source_index = word_indices[links[position]] if position in links else None
                self.tokens.append(_Token(word, joined, source_index))
            elif unmatched[word]:
                self.tokens.append(_Token(word, joined, unmatched[word].pop(0)))

    def insert_words(self) -> None:
        """Insert the copied words, other than tags, that the translation lacks."""
        present = {token.source_index for token in self.tokens}
        for index in np.flatnonzero(self._is_copied).tolist():
            if index in present or self._tags[index]:
                continue
            position = self._find_position(index)
            self._insert(position, index)
            if self._spacing and any(map(str.isalnum, self._words[index])):
                for left, right in pairwise(self.tokens[max(position - 1, 0) : position + 2]):
                    right.joined = self._spacing.predict_joined(left.word, right.word)

    def adjust_spacing(self) -> None:
        """Keep the source's spacing beside a copy, and keep a span apart from its neighbors."""
        for left, right in pairwise(self.tokens):
            indices = [i for i in (left.source_index, right.source_index) if i is not None]
            for index in filter(self._is_copied.__getitem__, indices):
                start = index if index == left.source_index else index - 1
                if start >= 0 and self._words[start : start + 2] == [left.word, right.word]:
                    if right.word not in _LANGUAGE_SPECIFIC_SPACING:
                        right.joined = self._joined[start + 1]
                elif is_protected(left.word + right.word):
                    right.joined = False

    def insert_tags(self) -> None:
        """Insert the tags, each pair around the translation of the words that it encloses."""
        ancestors: list[tuple[int, _Token, _Token]] = []
        unpaired: _Token | None = None
        for first, last in find_tag_spans(self._tags):
            ancestors = [ancestor for ancestor in ancestors if ancestor[0] > first]
            low, high = 0, len(self.tokens)
            if ancestors:
                low, high = (self.tokens.index(tag) for tag in ancestors[-1][1:])
                low += 1
            if first == last:
                # Unpaired tags keep their order, because a partner may be in another sentence.
                earliest = self.tokens.index(unpaired) + 1 if unpaired else 0
                position = max(self._find_position(first), earliest)
                unpaired = self._insert(self._skip_tag_pairs(position, low, high), first)
                continue
            start, end = self._find_range(first, last, low, high)
            # Outside the pair the translation's spacing stays, and inside it is the source's.
            joined_before, joined_after = (
                self.tokens[position].joined if position < len(self.tokens) else True
                for position in (start, end)
            )
            closing = self._insert(end, last)
            opening = self._insert(start, first)
            if start < end:
                opening.joined = joined_before
                for token in self.tokens[end + 2 : end + 3]:
                    token.joined = joined_after
            opening.depth_change, closing.depth_change = 1, -1
            ancestors.append((last, opening, closing))

    def _insert(self, position: int, index: int) -> _Token:
        """Insert source word `index`, spaced on both sides as in the source."""
        token = _Token(self._words[index], self._joined[index], index)
        for following in self.tokens[position : position + 1]:
            following.joined = self._joined[index + 1]
        self.tokens.insert(position, token)
        return token

    def _find_position(self, index: int) -> int:
        """Return the position beside the translation of the nearest aligned source word."""
        if all(self._is_copied[index:]):
            return len(self.tokens)
        links = [
            (token.source_index, position)
            for position, token in enumerate(self.tokens)
            if token.source_index is not None
        ]
        before = max((link for link in links if link[0] < index), default=None)
        after = min((link for link in links if link[0] > index), default=None)
        if all(self._is_copied[:index]):
            return before[1] + 1 if before else 0
        is_prefix = (
            self._joined[index + 1]
            and not (self._joined[index] or self._tags[index])
            and self._words[index + 1][0].isalnum()
        )
        if after and (is_prefix or not before):
            return after[1]
        return before[1] + 1 if before else len(self.tokens) * index // len(self._words)

    def _find_range(self, first: int, last: int, low: int, high: int) -> tuple[int, int]:
        """Return the range within `low:high`, outside other pairs, for source tags `first`, `last`.

        It maximizes the count of words aligned inside the tags minus that of words aligned outside.
        """
        tokens = self.tokens[low:high]
        depths = self._compute_depths(low, high)
        outside = self._tags[:first] + self._tags[last + 1 :]
        if all(outside) and not any(map(self._is_tag, tokens)):
            return low, high
        best_score, best_range, score, start = 0, (low, low), 0, low
        for offset, token in enumerate(tokens):
            if depths[offset] or self._is_tag(token):
                score = 0
            elif token.source_index is not None:
                score += 1 if first < token.source_index < last else -1
            if score <= 0:
                score, start = 0, low + offset + 1
            elif score > best_score:
                best_score, best_range = score, (start, low + offset + 1)
        if best_score:
            return best_range
        start = end = self._skip_tag_pairs(self._find_position(first), low, high)
        while end < min(high, start + last - first - 1) and self.tokens[end].source_index is None:
            end += 1
        return start, end

    def _skip_tag_pairs(self, position: int, low: int, high: int) -> int:
        """Clamp `position` to `low:high`, and advance it out of any pair in that range."""
        offset = min(max(position, low), high) - low
        return low + offset + int(np.argmin(self._compute_depths(low, high)[offset:]))

    def _compute_depths(self, low: int, high: int) -> np.ndarray:
        return np.cumsum([0, *(token.depth_change for token in self.tokens[low:high])])

    def _is_tag(self, token: _Token) -> bool:
        return token.source_index is not None and self._tags[token.source_index] is not None


def _align_words(scores: np.ndarray) -> dict[int, int]:
    """Return the source index of each aligned target position, by competitive linking.

    Aligned neighbors, and then the distance from the diagonal, decide between repeated words.
    """
    if not scores.size:
        return {}
    padded = np.pad(scores, 1)
    support = padded[:-2, :-2] + padded[2:, 2:]
    support += _SWAP_WEIGHT * (padded[:-2, 2:] + padded[2:, :-2])
    distortion = abs(np.subtract.outer(*(np.linspace(0, 1, size) for size in scores.shape)))
    ranks = scores * (1 + support) * (1 - _DISTORTION_WEIGHT * distortion)
    candidates = np.argwhere(scores >= _MIN_LINK_SCORE)
    candidates = candidates[np.argsort(-ranks[*candidates.T], kind="stable")].tolist()
    links: dict[int, int] = {}
    aligned_sources = set()
    for index, position in candidates:
        if position not in links and index not in aligned_sources:
            links[position] = index
            aligned_sources.add(index)
    for index, position in candidates:  # A word can translate as several adjacent ones.
        if position not in links and index in (links.get(position - 1), links.get(position + 1)):
            links[position] = index
    return links
