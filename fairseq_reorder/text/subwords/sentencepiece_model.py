"""Trains and applies SentencePiece models. A model decides only where a word is split."""

import io
from collections.abc import Iterable, Mapping
from itertools import pairwise

import sentencepiece

from fairseq_reorder.text.bpe import MAX_WORD_LENGTH, format_subword

_ERROR_LOG_LEVEL = 2


def train_sentencepiece_model(counts: Mapping[str, int], piece_count: int, seed: int) -> bytes:
    """Train a unigram model on word `counts`, with up to `piece_count` multi-character pieces."""
    # The trainer's initial pieces are the repeated substrings of its input, regardless of the
    # count column. A repeated word is therefore written twice, and every count is doubled.
    rows = [
        f"{word} {word}\t{count}" if count > 1 else f"{word}\t2"
        for word, count in counts.items()
        if len(word) <= MAX_WORD_LENGTH
    ]
    characters = set("".join(counts)) | {"▁", "a"}
    model = io.BytesIO()
    sentencepiece.set_random_generator_seed(seed % (2**32 - 1))  # 2**32 - 1 means no seed.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*rows, "a\t1"]),  # The trainer rejects empty input.
        input_format="tsv",
        model_writer=model,
        vocab_size=piece_count + len(characters) + 1,  # One id is <unk>.
        hard_vocab_limit=False,
        character_coverage=1,
        normalization_rule_name="identity",
        bos_id=-1,
        eos_id=-1,
        num_threads=1,  # The result depends on the thread count.
        minloglevel=_ERROR_LOG_LEVEL,
    )
    return model.getvalue()


class SentencePieceSegmenter:
    """Applies a serialized `model`, and splits subwords outside a non-empty `vocabulary` further.

    Subwords are slices of the word, so the model's normalization and byte fallback never alter
    the text. Raises `RuntimeError` if `model` is corrupt.
    """

    def __init__(
        self, model: bytes, vocabulary: Iterable[str] = (), lowercase: bool = False
    ) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self._vocabulary = set(vocabulary)
        self._lowercase = lowercase

    def split(self, word: str) -> list[str]:
        """Split `word` into subwords, and escape the last if it resembles a special symbol."""
        if self._lowercase:
            word = word.lower()
        encoding = self._processor.encode(word, return_type="offset_mapping")
        boundaries = {0, len(word)}
        for index, (start, end) in zip(encoding["ids"], encoding["offsets"], strict=True):
            # Consecutive unknown characters are one piece, which is split into characters.
            boundaries.update(range(start, end) if self._processor.is_unknown(index) else [start])
        return [
            subword
            for start, end in pairwise(sorted(boundaries))
            for subword in self._split_piece(word[start:end], end == len(word))
        ]

    def _split_piece(self, piece: str, is_final: bool) -> list[str]:
        """Return the split of `piece` with the fewest unknown characters, then fewest subwords."""

        def format_slice(start: int, end: int) -> str:
            return format_subword(piece[start:end], is_final and end == len(piece))

        if not self._vocabulary or format_slice(0, len(piece)) in self._vocabulary:
            return [format_slice(0, len(piece))]
        best: list[tuple[int, int, list[str]]] = [(0, 0, [])]  # By prefix length.
        for end in range(1, len(piece) + 1):
            candidates = []
            for start in range(max(end - MAX_WORD_LENGTH, 0), end):
                unknown_count, length, subwords = best[start]
                subword = format_slice(start, end)
                is_unknown = subword not in self._vocabulary
                if not is_unknown or start == end - 1:
                    candidates.append(
                        (unknown_count + is_unknown, length + 1, [*subwords, subword])
                    )
            best.append(min(candidates))
        return best[-1][2]
