"""A fairseq dictionary that encodes and decodes whole words, and applies BPE internally."""

import copy
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import MAX_JUMP_DEPTH
from fairseq_reorder.data.symbols import EOS, TAG_IDS
from fairseq_reorder.plugins.datasets.extended_ids import replace_extended_ids
from fairseq_reorder.streams.tags import StreamKind, get_stream_tags, get_tag_tokens
from fairseq_reorder.text.tokenization.spacing import Sentence


class StreamText(str):
    """A line of source tokens. The type exempts it from the target detokenizer."""


class TargetText(str):
    """A line of target tokens without tags, with the spacing that the detokenizer needs."""

    sentence: Sentence


class StreamDictionary(Dictionary):
    """A dictionary with reordering tags and word boundaries, which preordering requires."""

    tag_ids: range  # In the order of `get_tag_tokens`.

    def get_tag_ids(self, kind: StreamKind) -> list[int]:
        """Return the ids of the tags that the stream `kind` uses."""
        tokens = get_tag_tokens(MAX_JUMP_DEPTH)
        return [self.tag_ids[tokens.index(tag)] for tag in get_stream_tags(kind, MAX_JUMP_DEPTH)]

    def find_word_continuations(self, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the `ids` that are non-final subwords.

        The last axis of `ids` holds whole sentences, with EOS and any padding, since a
        SentencePiece boundary depends on the next subword.
        """
        raise NotImplementedError

    def decode_words(self, ids: torch.Tensor) -> list[str]:
        """Return the words of one source sentence, whose `ids` end in EOS and have no padding."""
        raise NotImplementedError

    def encode_word(self, word: str) -> list[int]:
        """Return the ids of one source word."""
        return [self.index(word)]

    def replace_extended_ids(self, ids: torch.Tensor) -> torch.Tensor:
        """Return `ids` as a model may read them."""
        return ids


class WordDictionary(StreamDictionary):
    """The joint dictionary of a prepared dataset.

    Out-of-vocabulary subwords get extended-vocabulary ids, which `replace_extended_ids` must
    replace before a model reads them.
    """

    tag_ids = TAG_IDS

    def __init__(self, layout: DatasetLayout, lowercase: bool) -> None:
        super().__init__()
        self.add_from_file(str(layout.get_dictionary_path(layout.source)))
        self.shows_tags = True
        self.codec = Codec(layout, lowercase)

    def copy_without_tags(self) -> WordDictionary:
        """Return a copy with the same ids, whose `string` omits tags."""
        dictionary = copy.copy(self)
        dictionary.shows_tags = False
        return dictionary

    def find_word_continuations(self, ids: np.ndarray) -> np.ndarray:
        """Return a mask of the `ids` that are non-final subwords."""
        return self.codec.continues_word(ids)

    def decode_words(self, ids: torch.Tensor) -> list[str]:
        """Return the words of one source sentence."""
        return self.codec.decode_words(ids.tolist())

    def encode_word(self, word: str) -> list[int]:
        """Return the subword ids of one source word."""
        return self.codec.encode_word(word)

    def encode_sentences(
        self, sentences: Iterable[Sequence[str]], *, tagged: bool = False
    ) -> list[torch.Tensor]:
        """Return the ids of each sentence, ending in EOS. If `tagged`, sentences are streams."""
        return [torch.tensor(ids) for ids in self.codec.encode(sentences, tagged=tagged)]

    def encode_targets(self, sentences: Iterable[Sentence]) -> list[torch.Tensor]:
        """Return the ids of each target sentence, with its spacing marks."""
        return [torch.tensor(self.codec.encode_sentence(sentence)) for sentence in sentences]

    def get_sentence(self, line: str) -> Sentence:
        """Return the tokens of a target `line`: spaced as generated, or else by default."""
        if isinstance(line, TargetText):
            return line.sentence
        words, spacing = line.split(), self.codec.spacing
        joined = [bool(spacing and spacing.predict_joined(*pair)) for pair in pairwise(words)]
        return Sentence(words, [False, *joined][: len(words)])

    def replace_extended_ids(self, ids: torch.Tensor) -> torch.Tensor:
        """Replace extended-vocabulary ids: by a placeholder for a copied word, or else by UNK."""
        return replace_extended_ids(self.codec, ids)

    def encode_line(
        self, line: str, add_if_not_exist: bool = True, append_eos: bool = True, **kwargs: Any
    ) -> torch.Tensor:
        """Return the subword ids of `line`, or one id per word if `add_if_not_exist` is true."""
        if add_if_not_exist:  # fairseq passes this to score whole words.
            ids = torch.tensor(
                [self.codec.get_token_id(f" {word}") for word in line.split()] + [EOS]
            )
        else:
            ids = self.replace_extended_ids(self.encode_sentences([line.split()])[0])
        return (ids if append_eos else ids[:-1]).int()

    def string(self, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> str:
        """Decode `tensor` to whole tokens, with one line for each row."""
        if tensor.dim() == 2:
            return "\n".join(map(self.string, tensor))
        if self.shows_tags:
            return StreamText(" ".join(self.codec.decode_stream(tensor.tolist())))
        sentence = self.codec.decode_sentence(tensor.tolist())
        text = TargetText(" ".join(sentence.words))
        text.sentence = sentence
        return text
