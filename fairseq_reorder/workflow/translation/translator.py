"""Translates raw text with the preorderer and the engine of a trained system."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse, islice
from typing import NamedTuple

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.decoding.candidates import Candidate, Translation, rank_candidates
from fairseq_reorder.decoding.chunking import MAX_CHUNK_LENGTH, split_into_chunks
from fairseq_reorder.decoding.copying import (
    complete_translation,
    has_translatable_word,
)
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.text.escaping import escape_word, strip_tags
from fairseq_reorder.text.markup import parse_tag
from fairseq_reorder.text.reader import StrPath, check_line_lengths
from fairseq_reorder.text.tokenization.sentences import join_sentences, split_paragraph
from fairseq_reorder.text.tokenization.spacing import Sentence
from fairseq_reorder.workflow.translation.engines import SystemContext, load_engine
from fairseq_reorder.workflow.translation.ensemble import collect_checkpoints, find_systems
from fairseq_reorder.workflow.translation.preordering import load_stream_builder
from fairseq_reorder.workflow.translation.system_directory import open_system, verify_models


class _Chunk(NamedTuple):
    """A line or a chunk of a long line, and the stream that the engine reads for it."""

    source: Sentence
    stream: list[str]


class Translator:
    """Translates with the system in `folder`, a directory `systems/NAME/SEED` that `run` wrote.

    A sequence of directories, or the parent `systems/NAME`, selects an ensemble of their
    translation models, with the preorderer and the decoding settings of the first.
    `beam` defaults to the system's beam size, and `threads` to all cores. `fast=False` selects
    fairseq even if CTranslate2 is installed. `parser` overrides the parser of a system with rules.
    Raises `InputError` if a file is missing, and `FormatError` if a file is corrupt.
    """

    def __init__(
        self,
        folder: StrPath | Sequence[StrPath],
        *,
        beam: int | None = None,
        threads: int | None = None,
        fast: bool = True,
        parser: str | None = None,
    ) -> None:
        directories = find_systems(folder)
        self._directory = directories[0]
        self.record, manifest, layout = open_system(self._directory)
        verify_models(manifest, layout, fast)
        self._manifest, self.settings = manifest, manifest.settings
        self._codec = Codec(layout, self.settings.lowercase)
        decoding, threads = self.record.decoding, get_core_count(threads)
        has_lexicon = decoding.coverage or self._codec.copies_words
        self._lexicon = Lexicon.load(layout.lexicon_path) if has_lexicon else None
        system = SystemContext(
            self._directory,
            self.record,
            self._codec,
            self._lexicon,
            beam_size=beam or decoding.beam,
            thread_count=threads,
            allows_ctranslate2=fast,
            checkpoints=collect_checkpoints(directories),
        )
        self._build_streams = load_stream_builder(system, parser)
        self._engine = load_engine(system)
        self.length_penalty = 1.0 if decoding.lenpen is None else decoding.lenpen
        self._reranker = None
        if self.record.rescoring_weights:
            from fairseq_reorder.workflow.translation.reranking import Reranker

            self._reranker = Reranker(
                self._directory,
                self.record.rescoring_models,
                self.record.rescoring_weights,
                self.length_penalty,
                threads,
            )
        self.preordering_seconds = self.decoding_seconds = 0.0  # Totals over all calls.

    def translate(
        self, lines: Iterable[str], first_line: int = 1, *, split_sentences: bool = True
    ) -> list[str]:
        """Return the best translation of each raw line. Errors number the lines from `first_line`.

        With `split_sentences`, the sentences of a line are translated separately and then joined.
        Tokenized text is never split.
        """
        manifest = self._manifest
        should_split = split_sentences and not self.settings.tokenized
        paragraphs = [
            split_paragraph(line, manifest.source_language) if should_split else [line]
            for line in _validate_lines(lines, first_line)
        ]
        results = self.search(chain.from_iterable(paragraphs))
        outputs = (self.detokenize(result.candidates[0]) for result in results)
        return [
            join_sentences(islice(outputs, len(sentences)), manifest.target_language)
            for sentences in paragraphs
        ]

    def search(self, lines: Iterable[str], first_line: int = 1) -> list[Translation]:
        """Return the candidates of each unsplit line. Errors number the lines from `first_line`."""
        lines = _validate_lines(lines, first_line)
        return self.search_tokens(list(map(self._manifest.tokenize_source, lines)))

    def search_tokens(self, sources: Sequence[Sentence | list[str]]) -> list[Translation]:
        """Return the candidates of each tokenized source. Raises `InputError` for an oracle."""
        if self.record.is_oracle:
            raise InputError(
                f"{self._directory} is an oracle: its input derives from the reference, "
                "so it cannot translate new text"
            )
        sentences = list(map(_to_sentence, sources))
        lines = list(map(self._split_sentence, sentences))
        start_time = time.perf_counter()
        streams = iter(self._preorder_chunks(list(chain(*lines))))
        self.preordering_seconds += time.perf_counter() - start_time
        return self._translate_chunks(
            sentences, [[_Chunk(chunk, next(streams)) for chunk in line] for line in lines]
        )

    def search_streams(
        self, sources: Sequence[Sentence | list[str]], streams: Iterable[Sequence[str]]
    ) -> list[Translation]:
        """Translate the given stream of each tokenized source, without the preorderer."""
        sentences = list(map(_to_sentence, sources))
        lines = []
        for sentence, stream in zip(sentences, streams, strict=True):
            chunks = split_into_chunks(stream, self._count_subwords)
            chunk_sources = [sentence] if len(chunks) == 1 else map(_strip_stream_tags, chunks)
            lines.append(list(map(_Chunk, chunk_sources, chunks, strict=True)))
        return self._translate_chunks(sentences, lines)

    def detokenize(self, candidate: Candidate) -> str:
        """Return `candidate` as raw text, or as tokens if the system reads tokenized text."""
        return self._manifest.detokenize_target(_get_sentence(candidate))

    def _count_subwords(self, word: str) -> int:
        return len(self._codec.encode_word(word))

    def _split_sentence(self, source: Sentence) -> list[Sentence]:
        joined = iter(source.joined)
        chunks = split_into_chunks(source.words, self._count_subwords)
        return [Sentence(chunk, list(islice(joined, len(chunk)))) for chunk in chunks]

    def _is_translatable(self, words: Sequence[str]) -> bool:
        """Return False if `words` is empty, has only copied words, or is a single overlong word."""
        is_within_limit = (
            len(words) > 1 or 0 < sum(map(self._count_subwords, words)) <= MAX_CHUNK_LENGTH
        )
        return is_within_limit and has_translatable_word(self._codec, words)

    def _is_inline_tag(self, word: str) -> bool:
        return parse_tag(word) is not None and self._codec.is_copied(word)

    def _preorder_chunks(self, chunks: list[Sentence]) -> list[list[str]]:
        """Return each chunk's stream. Inline tags bypass the preorderer and keep their index."""
        streams = [list(map(escape_word, chunk.words)) for chunk in chunks]
        indices = [
            index for index, chunk in enumerate(chunks) if self._is_translatable(chunk.words)
        ]
        inputs = [list(filterfalse(self._is_inline_tag, chunks[index].words)) for index in indices]
        for index, stream in zip(indices, self._build_streams(inputs), strict=True):
            for position, word in enumerate(chunks[index].words):
                if self._is_inline_tag(word):
                    stream.insert(position, escape_word(word))
            streams[index] = stream
        return streams

    def _translate_chunks(
        self, sources: list[Sentence], lines: list[list[_Chunk]]
    ) -> list[Translation]:
        start_time = time.perf_counter()
        beams = iter(self._search_chunks(list(chain(*lines))))
        translations = [
            Translation(
                source.words,
                [token for chunk in chunks for token in chunk.stream],
                self._merge_chunks(chunks, list(islice(beams, len(chunks)))),
            )
            for source, chunks in zip(sources, lines, strict=True)
        ]
        if self._reranker:
            translations = self._reranker.rerank(translations)
        self.decoding_seconds += time.perf_counter() - start_time
        return translations

    def _search_chunks(self, chunks: list[_Chunk]) -> list[list[Candidate]]:
        """Return the ranked candidates of each chunk. A chunk without any gets a copy of itself."""
        beams = [[Candidate(chunk.source.words, joined=chunk.source.joined)] for chunk in chunks]
        indices = [i for i, chunk in enumerate(chunks) if self._is_translatable(chunk.source.words)]
        results = self._engine.search([chunks[index].stream for index in indices])
        for index, beam in zip(indices, results, strict=True):
            candidates = (self._copy_words(chunks[index].source, candidate) for candidate in beam)
            beams[index] = rank_candidates(candidates, self.length_penalty) or beams[index]
        return beams

    def _copy_words(self, source: Sentence, candidate: Candidate) -> Candidate:
        """Return `candidate` with each copied word of `source` once, and with `joined` set."""
        target = _get_sentence(candidate)
        if self._lexicon:
            target = complete_translation(self._codec, self._lexicon, source, target)
        return candidate._replace(tokens=target.words, joined=target.joined)

    def _merge_chunks(self, chunks: list[_Chunk], beams: list[list[Candidate]]) -> list[Candidate]:
        """Return the beam of a single chunk, or else concatenate each chunk's best candidate."""
        if len(beams) == 1:
            return beams[0]
        tokens: list[str] = []
        joined: list[bool] = []
        features: Counter[str] = Counter()
        for chunk, (best, *_) in zip(chunks, beams, strict=True):
            joined += best.joined
            if (spacing := self._codec.spacing) and tokens and best.tokens:
                boundary_words = tokens[-1], best.tokens[0]
                joined[len(tokens)] = (
                    chunk.source.joined[0]
                    if any(map(self._codec.is_copied, boundary_words))
                    else spacing.predict_joined(*boundary_words)
                )
            tokens += best.tokens
            features.update(best.features)
        return [Candidate(tokens, dict(features), sum(beam[0].length for beam in beams), joined)]


def _validate_lines(lines: Iterable[str], first_line: int) -> list[str]:
    if isinstance(lines, str):
        raise TypeError("lines must be an iterable of strings, not a single string")
    check_line_lengths(lines := list(lines), "the input", first_line)
    return lines


def _strip_stream_tags(stream: Sequence[str]) -> Sentence:
    return Sentence.from_words(strip_tags(" ".join(stream)).split())


def _get_sentence(candidate: Candidate) -> Sentence:
    return Sentence(candidate.tokens, list(candidate.joined) or [False] * len(candidate.tokens))


def _to_sentence(source: Sentence | list[str]) -> Sentence:
    return source if isinstance(source, Sentence) else Sentence.from_words(source)
