"""Types that mark the datasets and batches whose input may derive from reference translations.

Generation must not read such input. It replaces a marked batch with a source-only batch.
"""

from dataclasses import dataclass

from fairseq_reorder.plugins.fairseq_types import Sample


@dataclass(frozen=True)
class ReferenceProvenance:
    """Marks the batch that contains it as deriving from the references of `split`.

    The marker is a value in the batch, because fairseq's `apply_to_sample` converts subclasses of
    `dict` and `tuple` to those types. It leaves a dataclass unchanged, and so does `pin_memory`.
    """

    split: str


class ReferenceDataset:
    """A mixin for datasets that are used to compute a loss. Their batches contain `provenance`."""

    provenance: ReferenceProvenance


def get_reference_provenance(sample: Sample) -> ReferenceProvenance | None:
    """Return the marker in `sample`, or None if `sample` is a source-only batch."""
    markers = (value for value in sample.values() if isinstance(value, ReferenceProvenance))
    return next(markers, None)
