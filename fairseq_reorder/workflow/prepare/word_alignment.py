"""The step of `prepare` that trains the word aligner and aligns each split."""

from collections.abc import Sequence
from typing import Any

from fairseq_reorder.alignment.aligner import Aligner, sample_pairs
from fairseq_reorder.alignment.links import format_links
from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import Manifest
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.reader import read_blocks, read_lines
from fairseq_reorder.text.writer import open_output


def align_splits(
    layout: DatasetLayout,
    splits: Sequence[str],
    manifest: Manifest,
    threads: int | None,
) -> None:
    """Train and save the aligner, and write the word alignments of `splits`.

    Records the pretrained encoder in `manifest`. The saved aligner does not need that encoder, so
    neither does a system that reranks with it.
    """
    settings = manifest.settings
    languages = layout.source, layout.target
    aligner = train_aligner(
        layout,
        settings.seed,
        threads,
        encoder=settings.encoder,
        encoder_pairs=settings.encoder_pairs,
    )
    aligner.save(layout.aligner_path, keep_encoder=False)
    if aligner.encoder:
        manifest.encoder = aligner.encoder._asdict()
    for split in splits:
        with (
            open_output(layout.get_alignment_path(split)) as output_file,
            show_progress(f"Aligning {split}", manifest.splits[split].pairs) as advance,
        ):
            for block in read_blocks(
                *(layout.get_text_path(split, language) for language in languages)
            ):
                links = aligner.align(*block.columns, threads=threads, encode=split != "train")
                output_file.write(format_links(links))
                advance(len(links))


def train_aligner(layout: DatasetLayout, seed: int, threads: int | None, **options: Any) -> Aligner:
    """Train an aligner on the tokenized training split, sampling a large corpus with `seed`.

    `options` are passed to `Aligner.train`.
    """
    sides = (
        read_lines(layout.get_text_path("train", side)) for side in (layout.source, layout.target)
    )
    sample = sample_pairs(zip(*sides, strict=True), seed)
    return Aligner.train(*zip(*sample, strict=True), seed=seed, threads=threads, **options)
