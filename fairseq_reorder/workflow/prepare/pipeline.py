"""Builds a prepared dataset for the fairseq tasks from parallel text."""

import logging
from collections import Counter
from pathlib import Path

from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import Manifest, open_prepared_dataset
from fairseq_reorder.data.settings import Settings
from fairseq_reorder.data.staging import (
    check_destination,
    create_staging_directory,
    publish_dataset,
)
from fairseq_reorder.data.vocabulary_reuse import inherit_settings
from fairseq_reorder.errors import InputError
from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.runtime.worker_pool import open_worker_pool
from fairseq_reorder.text.bpe import get_default_merge_count
from fairseq_reorder.text.languages import normalize_language_code, resolve_language
from fairseq_reorder.text.protected_spans import is_protected
from fairseq_reorder.text.reader import StrPath, read_lines
from fairseq_reorder.text.subwords.model import (
    SubwordModel,
    import_subword_model,
    learn_subword_model,
)
from fairseq_reorder.text.tokenization.spacing import SpacingTable
from fairseq_reorder.workflow.prepare.cleaning import Cleaner
from fairseq_reorder.workflow.prepare.inputs import SplitFiles, open_inputs
from fairseq_reorder.workflow.prepare.overlap import HeldOutSources
from fairseq_reorder.workflow.prepare.preordering import load_preorderers, write_order
from fairseq_reorder.workflow.prepare.vocabulary import copy_vocabulary, write_vocabulary
from fairseq_reorder.workflow.prepare.word_alignment import align_splits

logger = logging.getLogger(__name__)


def prepare(
    settings: Settings,
    destination: StrPath,
    train: StrPath,
    valid: StrPath | None = None,
    test: StrPath | None = None,
    *,
    threads: int | None = None,
) -> Manifest:
    """Tokenize, align and binarize a corpus into the directory `destination`.

    `train`, `valid` and `test` are corpus files, or path prefixes to which the language suffixes
    are appended. Returns the manifest. Raises `InputError` for invalid input, and then leaves an
    existing dataset unchanged.
    """
    if settings.encoder is not None and settings.align_suffix is not None:
        raise InputError("encoder cannot be combined with align_suffix, which supplies the links")
    settings = inherit_settings(settings)
    prefixes = {"train": train, "valid": valid, "test": test}
    given_prefixes = {split: prefix for split, prefix in prefixes.items() if prefix}
    with open_inputs(given_prefixes, settings) as inputs:
        return _prepare_inputs(settings, inputs, Path(destination), threads)


def _prepare_inputs(
    settings: Settings, inputs: dict[str, SplitFiles], destination: Path, threads: int | None
) -> Manifest:
    if settings.vocabulary_from is not None:
        original, origin = open_prepared_dataset(settings.vocabulary_from)
        if destination.resolve() == origin.root.resolve():
            raise InputError(f"--destdir would replace {destination}, whose vocabulary is reused")
        manifest = _derive_manifest(original, settings)
        return _build_dataset(manifest, inputs, destination, threads, origin)
    if settings.merges is not None and not settings.learns_subwords:
        raise InputError(f"merges does not apply to subwords {settings.subwords}; omit it")
    model = None
    if settings.subword_model_path is not None:
        model = import_subword_model(settings.subword_model_path)
        settings = settings.model_copy(update={"subwords": model.type})
    train_files = inputs["train"]
    manifest = Manifest(
        settings=settings,
        source_language=_resolve_side_language(
            settings.source_language, settings.source, train_files.source
        ),
        target_language=_resolve_side_language(
            settings.target_language, settings.target, train_files.target
        ),
    )
    return _build_dataset(manifest, inputs, destination, threads, model)


def prepare_with_order(
    dataset: StrPath, destination: Path, orders: dict[str, str], parser: str, threads: int
) -> Manifest:
    """Build a new dataset with `orders` from the training and validation splits of `dataset`."""
    original, layout = open_prepared_dataset(dataset)
    update = {"orders": orders, "parser": parser, "one_based": False, "keep_overlap": True}
    manifest = _derive_manifest(original, original.settings.model_copy(update=update))
    manifest.encoder = original.encoder
    get_path = layout.get_joiner_text_path if layout.has_joiners else layout.get_text_path
    inputs = {
        split: SplitFiles(
            str(get_path(split, layout.source)),
            str(get_path(split, layout.target)),
            str(layout.get_alignment_path(split)),
            {},
        )
        for split in ("train", "valid")
    }
    # Rules can insert words, so the dictionary is built again unless it must match a model's.
    reused = layout if original.settings.vocabulary_from else layout.read_subword_model()
    return _build_dataset(manifest, inputs, destination, threads, reused, is_prepared=True)


def _derive_manifest(original: Manifest, settings: Settings) -> Manifest:
    """Return a manifest with `settings` and the tokenization and fingerprint of `original`."""
    return Manifest(
        version=original.version,
        settings=settings,
        source_language=original.source_language,
        target_language=original.target_language,
        fingerprint=original.fingerprint,
    )


def _resolve_side_language(language_code: str | None, suffix: str, path: str) -> str:
    if language_code and not normalize_language_code(language_code):
        raise InputError(
            f"{language_code!r}, the language given for {path}, is not a language code "
            "such as en, kor or pt-BR"
        )
    return resolve_language(language_code or suffix, read_lines(path))


def _build_dataset(
    manifest: Manifest,
    inputs: dict[str, SplitFiles],
    destination: Path,
    threads: int | None,
    reused: DatasetLayout | SubwordModel | None,
    is_prepared: bool = False,
) -> Manifest:
    """Build the dataset. `reused` supplies a whole vocabulary, or only the subword model."""
    settings = manifest.settings
    paths = [path for files in inputs.values() for path in files.paths]
    languages = settings.source, settings.target
    with (
        create_staging_directory(destination) as staging,
        open_worker_pool(get_core_count(threads)) as pool,
    ):
        check_destination(destination, [f"dict.{language}.txt" for language in languages], paths)
        layout = manifest.build_layout(staging)
        preorderers = load_preorderers(settings, inputs["train"])

        held_out_paths = [files.source for split, files in inputs.items() if split != "train"]
        held_out = HeldOutSources(
            [] if settings.keep_overlap else held_out_paths, settings.lowercase
        )
        cleaner = Cleaner(manifest, layout, pool, held_out, is_prepared)
        for split, files in inputs.items():
            manifest.splits[split] = record = cleaner.clean(split, files)
            dropped = "".join(
                f", {count} dropped ({reason})" for reason, count in record.dropped.items()
            )
            logger.info("%s: %d pairs%s", split, record.pairs, dropped)
        counts: Counter[str] = Counter()
        for word, count in cleaner.get_training_word_counts().items():
            if not (layout.has_joiners and is_protected(word)):  # Those become placeholders.
                counts[word.lower() if settings.lowercase else word] += count
        if reused is None:
            size = settings.merges
            model_future = pool.submit(
                learn_subword_model,
                manifest.subword_type,
                counts.copy(),  # The pool may serialize it after inserted words are added.
                get_default_merge_count(counts.total()) if size is None else size,
                settings.seed,
            )

        # Importing fairseq takes seconds, so it overlaps with subword learning in the worker.
        from fairseq_reorder.workflow.prepare.encoding import Encoder

        unaligned_splits = [split for split, files in inputs.items() if not files.links]
        if unaligned_splits:
            align_splits(layout, unaligned_splits, manifest, threads)
        for name in settings.orders:
            inserted = write_order(layout, name, preorderers.get(name), manifest)
            manifest.inserted_words[name] = inserted
            counts.update(inserted)

        if isinstance(reused, DatasetLayout):
            vocabulary = copy_vocabulary(manifest, layout, reused, counts)
        else:
            spacing = SpacingTable.from_votes(cleaner.spacing_votes)
            model = reused or model_future.result()
            vocabulary = write_vocabulary(manifest, layout, model, counts, spacing)
        encoder = Encoder(layout, vocabulary, counts, settings.seed)
        for split, record in manifest.splits.items():
            encoder.encode(split, record.pairs)
        return publish_dataset(staging, destination, manifest, paths)
