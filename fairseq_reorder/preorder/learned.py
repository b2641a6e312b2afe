"""The learned preorderer, which scores word pairs and decodes the scores to a permutation."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from fairseq_reorder.alignment.pretrained.reference import EncoderReference
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.preorder.batching import MAX_LINE_WORDS, batch_by_length, split_into_chunks
from fairseq_reorder.preorder.contextual_embeddings import ContextualEmbedder
from fairseq_reorder.preorder.decoding import decode_permutations
from fairseq_reorder.preorder.features import Featurizer, Sentences, pad_embeddings, pad_features
from fairseq_reorder.preorder.numpy_network import NumpyPairScorer, get_context_dim
from fairseq_reorder.preorder.protocol import Reordering
from fairseq_reorder.preorder.retrieval import RetrievalMemory
from fairseq_reorder.preorder.settings import MAX_CHUNK_LENGTH, TrainingSettings
from fairseq_reorder.runtime.cpu import get_core_count, limit_numpy_threads, limit_torch_threads
from fairseq_reorder.runtime.device import get_visible_gpus
from fairseq_reorder.serialization import Archive, check_format_version, load_archive, save_archive
from fairseq_reorder.text.ragged import Ragged, compute_offsets
from fairseq_reorder.text.reader import StrPath

if TYPE_CHECKING:
    from fairseq_reorder.preorder.network import PairScorer

_KIND = "preorderer"
_PLAIN_VERSION, _VERSION = 2, 3  # Version 3 adds a pretrained encoder.
_STATISTICS_ARRAY = "encoder.statistics"
_NETWORK_PREFIX = "network."
_BUFFER_WORDS = 100_000
_BATCH_WORDS = 2000
_MAX_WORKERS = 8  # More threads would only contend for the GIL.


def hash_sentences(sentences: Iterable[Sequence[str]]) -> np.ndarray:
    """Return a case-insensitive 64-bit hash of each sentence."""
    lines = (" ".join(words).lower().encode(errors="surrogatepass") for words in sentences)
    digests = b"".join(hashlib.blake2b(line, digest_size=8).digest() for line in lines)
    return np.frombuffer(digests, "<i8")


@dataclass(eq=False, repr=False)
class LearnedPreorderer:
    """Reorders sentences with a pair scorer and optional nearest-neighbor retrieval."""

    network: PairScorer | NumpyPairScorer
    featurizer: Featurizer
    memory: RetrievalMemory | None = None
    settings: TrainingSettings = field(default_factory=TrainingSettings)
    # Hashes of the training sentences. They are stored only with `settings.memory`, because
    # hashing candidates recovers the unknown part of a sentence, such as a PIN.
    fingerprints: np.ndarray | None = None
    format_version: int = _PLAIN_VERSION  # Kept on saving: it selects the raw-text tokenizer.
    thread_count: int | None = None  # The default is all cores, or torch's for a torch network.
    embedder: ContextualEmbedder | None = None

    def reorder(self, sentences: Iterable[Sequence[str]]) -> Iterator[Reordering]:
        """Yield a reordering for each tokenized sentence, buffering a bounded number of words."""
        # The block boundaries determine the batch shapes, which affect float rounding.
        block: list[Sequence[str]] = []
        word_count = 0
        for sentence in sentences:
            block.append(sentence)
            word_count += len(sentence) + 1
            if word_count >= _BUFFER_WORDS:
                yield from self._reorder_block(block)
                block, word_count = [], 0
        yield from self._reorder_block(block)

    def has_seen(self, sentences: Iterable[Sequence[str]]) -> np.ndarray:
        """Return whether each sentence was in the training data.

        Raises `InputError` if the model stores no sentence hashes, which is the default.
        """
        if self.fingerprints is None:
            raise InputError("has_seen requires a preorderer trained with --memory (memory=True)")
        return np.isin(hash_sentences(sentences), self.fingerprints)

    def save(self, path: StrPath) -> None:
        """Write the model to `path` as a versioned safetensors file."""
        save_archive(path, _KIND, *self.to_archive())

    @classmethod
    def load(cls, path: StrPath, threads: int | None = None) -> LearnedPreorderer:
        """Load the model file at `path`, to run on at most `threads` threads.

        It imports torch only for a GPU or a pretrained encoder. Raises `FormatError` if the file is
        corrupt or too new.
        """
        model = cls.from_archive(load_archive(path, _KIND, _VERSION), path)
        model.thread_count = threads
        if get_visible_gpus():
            model.get_torch_network()
        return model

    def relocate_encoder(self, directory: StrPath) -> None:
        """Load the pretrained encoder from `directory`, which must have the same files.

        Raises `InputError` if the model has no encoder.
        """
        if self.embedder is None:
            raise InputError("the preorderer was trained without an encoder; omit --encoder")
        reference = self.embedder.reference._replace(name=os.fspath(directory))
        self.embedder = ContextualEmbedder(reference, self.embedder.statistics)

    def get_torch_network(self) -> PairScorer:
        """Return `network` as a torch module, which replaces a NumPy network."""
        from fairseq_reorder.preorder.network import PairScorer

        if isinstance(self.network, NumpyPairScorer):
            self.network = PairScorer.from_weights(
                self.network.export_weights(), len(self.featurizer), self.network.settings
            )
        return self.network

    def to_archive(self) -> Archive:
        """Return the contents of a model file, which a fairseq checkpoint also embeds."""
        weights = self.network.export_weights()
        arrays = {_NETWORK_PREFIX + name: value for name, value in weights.items()}
        if self.fingerprints is not None:
            arrays["fingerprints"] = self.fingerprints
        if self.memory:
            arrays["memory.words"] = self.memory.words.values
            arrays["memory.lengths"] = self.memory.words.lengths.astype(np.uint8)
            arrays["memory.ranks"] = self.memory.ranks
        settings = asdict(self.settings) | {"network": asdict(self.network.settings)}
        metadata = {"settings": settings, "features": self.featurizer.names}
        if self.embedder is None:
            return Archive(self.format_version, metadata, arrays)
        assert self.embedder.statistics is not None
        metadata["encoder"] = self.embedder.reference._asdict()
        return Archive(_VERSION, metadata, arrays | {_STATISTICS_ARRAY: self.embedder.statistics})

    @classmethod
    def from_archive(cls, archive: Archive, path: StrPath) -> LearnedPreorderer:
        """Build a model from the result of `to_archive`.

        Raises `FormatError` if `archive` is corrupt or too new. `path` is used only in its message.
        """
        version, metadata, arrays = archive
        check_format_version(path, version, _VERSION)
        try:
            settings = TrainingSettings.from_json(metadata["settings"])
            featurizer = Featurizer(metadata["features"])
            weights = {
                name.removeprefix(_NETWORK_PREFIX): array
                for name, array in arrays.items()
                if name.startswith(_NETWORK_PREFIX)
            }
            network = NumpyPairScorer(weights, len(featurizer), settings.network)
            memory = _load_memory(arrays) if "memory.words" in arrays else None
            fingerprints = arrays.get("fingerprints")
            embedder = None
            if context_dim := get_context_dim(weights):
                statistics = arrays[_STATISTICS_ARRAY].reshape(2, context_dim)
                reference = EncoderReference.from_json(metadata["encoder"])
                embedder = ContextualEmbedder(reference, statistics)
        except KeyError, TypeError, ValueError:
            raise FormatError(f"{path} is corrupt: its arrays do not match its metadata") from None
        return cls(network, featurizer, memory, settings, fingerprints, version, None, embedder)

    def _reorder_block(self, sentences: Sentences) -> Iterator[Reordering]:
        sentence_chunks = [
            split_into_chunks(words) if 1 < len(words) <= MAX_LINE_WORDS else []
            for words in sentences
        ]
        orders = iter(
            self._predict_permutations([chunk for chunks in sentence_chunks for chunk in chunks])
        )
        for words, chunks in zip(sentences, sentence_chunks, strict=True):
            permutation = next(orders) if chunks else list(range(len(words)))
            for _ in chunks[1:]:
                start = len(permutation)
                permutation += [start + index for index in next(orders)]
            yield Reordering(permutation)

    def _predict_permutations(self, chunks: Sentences) -> list[list[int]]:
        encoded, embeddings = self.featurizer.encode(chunks), None
        if self.embedder and chunks:
            embeddings = self.embedder.embed_sentences(chunks, self.thread_count)

        def reorder_batch(rows: np.ndarray) -> Iterable[tuple[int, list[int]]]:
            batch, indices = encoded.take(rows), rows.tolist()
            contexts = None if embeddings is None else pad_embeddings(embeddings.take(rows))
            probabilities = self.network.predict_probabilities(pad_features(batch), contexts)
            if self.memory:
                sentences = [chunks[index] for index in indices]
                self.memory.interpolate_probabilities(probabilities, sentences)
            return zip(indices, decode_permutations(probabilities, batch.lengths), strict=True)

        batches = batch_by_length(encoded.lengths, _BATCH_WORDS)
        orders = dict(chain.from_iterable(self._map_batches_in_parallel(reorder_batch, batches)))
        return [orders[index] for index in range(len(chunks))]

    def _map_batches_in_parallel[Result](
        self, function: Callable[[np.ndarray], Result], batches: list[np.ndarray]
    ) -> list[Result]:
        """Apply `function` to `batches` in a thread pool, with one thread per batch.

        This is faster than intra-op threads, which would be idle during decoding.
        """
        if isinstance(self.network, NumpyPairScorer):
            thread_count, thread_limit = get_core_count(self.thread_count), limit_numpy_threads(1)
        else:
            import torch

            thread_count = self.thread_count or torch.get_num_threads()
            thread_limit = limit_torch_threads(1)
        worker_count = min(thread_count, len(batches), _MAX_WORKERS)
        with thread_limit:
            if worker_count <= 1:
                return list(map(function, batches))
            with ThreadPoolExecutor(worker_count) as pool:
                return list(pool.map(function, batches))


def _load_memory(arrays: dict[str, np.ndarray]) -> RetrievalMemory:
    """Build the retrieval memory, validating the shapes because its kernels do not check bounds."""
    words, lengths, ranks = (arrays[f"memory.{name}"] for name in ("words", "lengths", "ranks"))
    offsets = compute_offsets(lengths)
    is_consistent = words.shape == ranks.shape == (offsets[-1],) and words.dtype == np.int32
    if not (is_consistent and 0 <= lengths.min() <= lengths.max() <= MAX_CHUNK_LENGTH):
        raise ValueError("memory.words, memory.lengths and memory.ranks are inconsistent")
    return RetrievalMemory(Ragged(words, offsets), ranks)
