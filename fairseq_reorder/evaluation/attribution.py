"""Split a system's gain over the baseline into word order and the auxiliary losses."""

from collections.abc import Sequence

from fairseq_reorder.evaluation.comparison import SystemStatistics, compare_statistics
from fairseq_reorder.evaluation.records import MAIN_METRIC, Comparison, GainAttribution
from fairseq_reorder.evaluation.significance import apply_holm_correction
from fairseq_reorder.evaluation.translation_scores import compute_bleu

_REQUIRED_SYSTEMS = "baseline", "control", "recommended"


def attribute_gain(
    systems: Sequence[SystemStatistics], comparison: Comparison
) -> GainAttribution | None:
    """Test `recommended` against `control`. Return None unless both and `baseline` are present.

    `comparison` must be that of `systems`, with `baseline` as its baseline.
    """
    systems_by_name = {system.name: system for system in systems}
    if not systems_by_name.keys() >= set(_REQUIRED_SYSTEMS):
        return None
    pair = [systems_by_name["control"], systems_by_name["recommended"]]
    word_order = (
        compare_statistics(pair, {MAIN_METRIC: compute_bleu}, seed=comparison.seed)
        .systems[1]
        .primary_score.gain
    )
    assert word_order
    gains = {
        row.name: row.primary_score.gain
        for row in comparison.systems
        if row.primary_score.gain and not row.oracle
    }
    # This test is one more in the family of the tests against the baseline.
    corrected_p_value = apply_holm_correction(
        [word_order.p_value, *(gain.p_value for gain in gains.values())]
    )[0]
    return GainAttribution(
        total=gains["recommended"],
        word_order=word_order.model_copy(update={"corrected_p_value": corrected_p_value}),
        auxiliary_loss=gains["control"],
    )
