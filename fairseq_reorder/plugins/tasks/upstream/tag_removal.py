"""A generator wrapper that removes reordering tags, so that fairseq prints and scores none."""

from itertools import compress
from typing import Any

from fairseq_reorder.data.symbols import EOS
from fairseq_reorder.plugins.generation.generators import FairseqGenerator, FairseqHypothesis


class TagRemovingGenerator:
    """Wraps `generator`. The score of a hypothesis still includes that of its `tag_ids`."""

    eos = EOS

    def __init__(self, generator: FairseqGenerator, tag_ids: range) -> None:
        self._generator, self._tag_ids = generator, tag_ids

    def generate(
        self, models: Any, sample: dict[str, Any], **options: Any
    ) -> list[list[FairseqHypothesis]]:
        """Return the beam of each sentence in `sample`, without tags."""
        beams = self._generator.generate(models, sample, **options)
        return [list(map(self._remove_tags, beam)) for beam in beams]

    def _remove_tags(self, hypothesis: FairseqHypothesis) -> FairseqHypothesis:
        is_kept = hypothesis["tokens"] < self._tag_ids.start
        result = hypothesis | {
            key: hypothesis[key][is_kept] for key in ("tokens", "positional_scores")
        }
        alignment = hypothesis["alignment"]
        if isinstance(alignment, list) and alignment:
            if isinstance(alignment[0], tuple):  # A (source, target) pair for each token.
                sources = compress((source for source, _ in alignment), is_kept.tolist())
                result["alignment"] = [(source, index) for index, source in enumerate(sources)]
            else:  # A row of attention weights for each token.
                result["alignment"] = list(compress(alignment, is_kept.tolist()))
        return result
