"""Summarize a comparison of translation systems in one sentence, with caveats."""

from collections.abc import Iterable, Sequence

from fairseq_reorder.evaluation.formatting.tables import format_signed
from fairseq_reorder.evaluation.records import (
    MAIN_METRIC,
    MIN_SEED_COUNT,
    WHITESPACE_CHRF,
    SystemScores,
    Verdict,
    choose_decimals,
)

_MAX_LISTED_SYSTEMS = 4
# As a fraction of plain chrF. In Thai, Khmer and Burmese, a space after each word costs 19% to 37%,
# and errors other than spacing cost about 0%.
_MAX_SPACING_LOSS = 0.05


def summarize_comparison(
    systems: Sequence[SystemScores],
    baseline: SystemScores | None,
    metric: str = MAIN_METRIC,
    *,
    lower_is_better: bool = False,
) -> Verdict:
    """List the systems that differ significantly from `baseline`, and the result's caveats.

    `baseline` is None if every system is an oracle. Systems are compared by `metric`.
    """
    non_oracle_systems = [system for system in systems if not system.oracle]
    gains = {
        system.name: gain for system in non_oracle_systems if (gain := system.scores[metric].gain)
    }
    sign, decimals = -1 if lower_is_better else 1, choose_decimals(metric, systems)
    ranked = sorted(gains, key=lambda name: -sign * gains[name].mean)
    significant = [name for name in ranked if gains[name].is_significant]
    better = [name for name in significant if sign * gains[name].mean > 0]
    worse = [name for name in significant if sign * gains[name].mean < 0]
    systems_with_few_seeds = [
        system.name for system in non_oracle_systems if system.runs < MIN_SEED_COUNT
    ]

    if baseline is None:
        sentence = "Only oracles were scored, so there is nothing to compare."
    elif not gains:
        sentence = (
            f"{baseline.name} scores {baseline.scores[metric].mean:.{decimals}f} {metric}; "
            "no other non-oracle system was scored, so there is nothing to compare."
        )
    else:
        baseline_label = "the baseline" if baseline.name == "baseline" else baseline.name
        means = {name: format_signed(gains[name].mean, decimals) for name in ranked}
        sentence = _format_verdict(means, better, worse, baseline_label, metric)

    caveats = []
    if gains and systems_with_few_seeds:
        subject = (
            "every system"
            if len(systems_with_few_seeds) == len(non_oracle_systems)
            else _join_names(systems_with_few_seeds)
        )
        verb = "have" if 1 < len(systems_with_few_seeds) < len(non_oracle_systems) else "has"
        caveats.append(
            f"This compares single runs, not methods: {subject} {verb} fewer than "
            f"{MIN_SEED_COUNT} seeds, so the tests do not account for the variance "
            "between training seeds."
        )
    if len(non_oracle_systems) < len(systems):
        caveats.append(
            "An oracle's input derives from the reference, so it is excluded from the summary."
        )
    if systems_with_spacing_errors := [
        system.name for system in systems if _has_spacing_errors(system)
    ]:
        caveats.append(
            f"The spacing of {_join_names(systems_with_spacing_errors)} differs from the "
            f"reference's. {MAIN_METRIC} ignores spaces in this language; see {WHITESPACE_CHRF}."
        )
    return Verdict(
        sentence=sentence,
        caveats=caveats,
        compares="methods" if gains and not systems_with_few_seeds else "single runs",
        better=better,
        worse=worse,
    )


def _has_spacing_errors(system: SystemScores) -> bool:
    with_spaces = system.scores.get(WHITESPACE_CHRF)
    return with_spaces is not None and (
        with_spaces.mean < (1 - _MAX_SPACING_LOSS) * system.scores["chrF"].mean
    )


def _format_verdict(
    gains: dict[str, str], better: list[str], worse: list[str], baseline_label: str, metric: str
) -> str:
    def format_systems(names: list[str], unit: str = "") -> str:
        listed_names = (
            names if len(names) <= _MAX_LISTED_SYSTEMS else names[: _MAX_LISTED_SYSTEMS - 1]
        )
        items = [f"{name} ({gains[name]}{unit * (name == names[0])})" for name in listed_names]
        return _join_names(
            items + [f"{len(names) - len(listed_names)} others"] * (listed_names != names)
        )

    def format_subject(names: list[str], unit: str = "") -> str:
        return f"{format_systems(names, unit)} {'is' if len(names) == 1 else 'are'}"

    unit = f" {metric}"
    not_significant = [name for name in gains if name not in better and name not in worse]
    if not better and not worse:
        system_list = format_systems(not_significant, unit)
        return f"No significant difference from {baseline_label} for {system_list}."
    if better:
        clauses = [f"{format_subject(better, unit)} significantly better than {baseline_label}"]
        clauses += [f"{format_subject(worse)} significantly worse"] if worse else []
    else:
        clauses = [
            f"No system outperforms {baseline_label}: "
            f"{format_subject(worse, unit)} significantly worse"
        ]
    clauses += (
        [f"no significant difference for {format_systems(not_significant)}"]
        if not_significant
        else []
    )
    return "; ".join(clauses) + "."


def _join_names(names: Iterable[str]) -> str:
    *leading_names, last_name = names
    return f"{', '.join(leading_names)} and {last_name}" if leading_names else last_name
