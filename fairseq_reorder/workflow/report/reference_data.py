"""The prepared test set: its tokens, word alignments and reference streams."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.alignment.ranks import UNALIGNED, target_ranks
from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.stream_scores import score_streams
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.report.results import OrderQuality

_SPLIT = "test"


class ReferenceData:
    """The test split of the prepared dataset in `dataset_directory`."""

    def __init__(self, dataset_directory: Path) -> None:
        self.manifest, self.layout = open_prepared_dataset(dataset_directory)
        layout = self.layout
        self._source_path = layout.get_text_path(_SPLIT, layout.source)
        self.sources = list(read_lines(self._source_path))
        self.references = list(read_lines(layout.get_text_path(_SPLIT, layout.target)))
        self.lengths = [len(line.split()) for line in self.sources]
        self.links = parse_links(list(read_lines(layout.get_alignment_path(_SPLIT))))
        self.ranks = target_ranks(self.links, self.lengths)

    @property
    def unaligned_fraction(self) -> float:
        """The fraction of source words that are unaligned."""
        return int((self.ranks.ranks.values == UNALIGNED).sum()) / max(sum(self.lengths), 1)

    def read_parallel_lines(self, path: Path) -> list[str]:
        """Read `path`. Raises `InputError` unless it has one line per test sentence."""
        lines = list(read_lines(path))
        if len(lines) != len(self.sources):
            raise InputError(
                f"{path} has {len(lines)} lines, but {self._source_path} has {len(self.sources)}"
            )
        return lines

    def compute_order_quality(
        self, runs: Sequence[Sequence[str]], stream: str, *, allow_insertions: bool = False
    ) -> OrderQuality:
        """Score each run's lines against the reference `stream`, and average over `runs`.

        The baseline stream is scored against the `lex` stream.
        """
        path = self.layout.get_text_path(
            _SPLIT, self.layout.source, "lex" if stream == BASELINE_STREAM else stream
        )
        reference_lines, sources = (
            self._normalize_case(self.read_parallel_lines(path)),
            self._normalize_case(self.sources),
        )
        # Rules and oracles produce the same output for every seed, so score it once.
        scores_by_output = {
            lines: score_streams(
                self._normalize_case(lines),
                reference_lines,
                sources,
                self.ranks,
                allow_insertions=allow_insertions,
            )._asdict()
            for lines in set(map(tuple, runs))
        }
        scores = [scores_by_output[tuple(lines)] for lines in runs]
        means = {}
        for name in scores[0]:
            values = [run[name] for run in scores if run[name] is not None]
            means[name] = fmean(values) if values else None
        return OrderQuality.model_validate(means)

    def _normalize_case(self, lines: Sequence[str]) -> Sequence[str]:
        return [line.lower() for line in lines] if self.manifest.settings.lowercase else lines
