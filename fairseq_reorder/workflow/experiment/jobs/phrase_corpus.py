"""The job that converts a prepared dataset to the training text of a phrase-based system."""

import shutil
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import override

from pydantic import BaseModel

from fairseq_reorder.data.codec import Codec
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.phrase_based.masking import mask_training_token
from fairseq_reorder.plugins.preorderers import PREORDERER_KINDS
from fairseq_reorder.preorder.protocol import Reordering
from fairseq_reorder.text.format_detection import check_plain_text
from fairseq_reorder.text.reader import read_lines, read_sentence_lines
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.experiment.steps import Job

LEXICON_FILE = "lexicon.model"


def get_corpus_files(directory: str | Path) -> tuple[str, str, str]:
    """Return the source, target and word alignment files that `WritePhraseCorpus` writes."""
    return f"{directory}/train.source", f"{directory}/train.target", f"{directory}/train.align"


class PhraseText(BaseModel, frozen=True):
    """The text of the prepared dataset `data`, as a phrase-based system reads and writes it.

    The source is permuted by the dataset's stored `order` or by the learned `preorderer`, if any.
    """

    data: str
    order: str | None = None
    preorderer: str | None = None

    @property
    def is_preordered(self) -> bool:
        """Whether the source is permuted."""
        return bool(self.order or self.preorderer)

    def read_sources(self, split: str, threads: int) -> Iterator[list[str]]:
        """Yield the preordered source words of `split`, without masks."""
        layout = open_prepared_dataset(self.data)[1]
        path = layout.get_text_path(split, layout.source)
        sentences = map(str.split, read_lines(path))
        if self.preorderer:
            model = PREORDERER_KINDS["learned"].load(self.preorderer, "", threads)
            reorderings = model.reorder(map(str.split, read_lines(path)))
        elif self.order:
            reorderings = map(
                _parse_reordering,
                read_lines(layout.get_permutations_path(split, self.order)),
                read_lines(layout.get_insertions_path(split, self.order)),
                strict=True,
            )
        else:
            return sentences
        return map(Reordering.apply, reorderings, sentences, strict=True)

    def read_targets(self, split: str) -> Iterator[str]:
        """Yield the masked target lines of `split`, with joiner marks if the text was raw."""
        layout = open_prepared_dataset(self.data)[1]
        get_path = layout.get_joiner_text_path if layout.has_joiners else layout.get_text_path
        return self.mask_lines(map(str.split, read_lines(get_path(split, layout.target))))

    def read_monolingual_text(self, paths: list[str]) -> Iterator[str]:
        """Yield the lines of the files `paths`, tokenized and masked as the target is."""
        manifest = open_prepared_dataset(self.data)[0]
        for path in paths:
            check_plain_text(read_lines(path), path)
        lines = chain.from_iterable(map(read_sentence_lines, paths))
        if manifest.has_joiners:
            tokenizer = manifest.get_tokenizer("target")
            return self.mask_lines(map(tokenizer.tokenize_with_joiners, lines))
        return self.mask_lines(manifest.tokenize_source(line).words for line in lines)

    def mask_lines(self, sentences: Iterator[list[str]]) -> Iterator[str]:
        """Yield each of `sentences` as a line of the tokens that the tables hold."""
        manifest, layout = open_prepared_dataset(self.data)
        lowercase = manifest.settings.lowercase
        mask = partial(mask_training_token, codec=Codec(layout, lowercase), lowercase=lowercase)
        cached_mask = cache(mask)
        return (" ".join(map(cached_mask, tokens)) for tokens in sentences)


def _parse_reordering(permutation: str, insertions: str) -> Reordering:
    entries = (entry.split(":", 1) for entry in insertions.split())
    return Reordering(
        list(map(int, permutation.split())), [(int(position), word) for position, word in entries]
    )


class WritePhraseCorpus(Job):
    """Write the training split of `text` with its word alignments, and the subword lexicon.

    Preordered text is aligned again, because the aligner is more accurate on monotone pairs and
    rules can insert words.
    """

    text: PhraseText

    @override
    def run(self, directory: Path, threads: int) -> None:
        from fairseq_reorder.workflow.translation.engines import build_translation_task

        text = self.text
        source_path, target_path, links_path = get_corpus_files(directory)
        with open_output(source_path) as file:
            file.write_lines(text.mask_lines(text.read_sources("train", threads)))
        with open_output(target_path) as file:
            file.write_lines(text.read_targets("train"))
        manifest, layout = open_prepared_dataset(text.data)
        if text.is_preordered:
            from fairseq_reorder.alignment.file_alignment import align_files

            seed = manifest.settings.seed
            align_files(source_path, target_path, links_path, seed=seed, threads=threads)
        else:
            shutil.copyfile(layout.get_alignment_path("train"), links_path)
        build_translation_task(Path(text.data)).lexicon.save(directory / LEXICON_FILE)
