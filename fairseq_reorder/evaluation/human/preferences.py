"""Preferences, a sign test and inter-annotator agreement from filled A/B sheets."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic import BaseModel

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.formatting.control_characters import escape_control_characters
from fairseq_reorder.evaluation.formatting.text_table import format_table
from fairseq_reorder.evaluation.human.judgments import TIE, read_judgments
from fairseq_reorder.evaluation.human.sheet import SheetKey
from fairseq_reorder.serialization import read_versioned_json
from fairseq_reorder.text.reader import StrPath, get_display_name


class PreferenceCounts(BaseModel):
    """The number of sentences on which each system was preferred, and the sign test on them."""

    wins: tuple[int, int]
    ties: int
    p_value: float


class HumanEvaluation(BaseModel):
    """The result of `human score`."""

    systems: tuple[str, str]
    line_count: int
    identical_count: int
    judges: dict[str, PreferenceCounts]
    majority: PreferenceCounts  # One verdict for each sentence, so that the trials are independent.
    agreement: float | None  # None if no sentence has two judgments.
    krippendorff_alpha: float | None


def score_sheets(key_path: StrPath, sheet_paths: Sequence[StrPath]) -> HumanEvaluation:
    """Score one filled sheet for each judge against the key at `key_path`."""
    if len(set(map(os.path.realpath, sheet_paths))) < len(sheet_paths):
        raise InputError("a sheet is listed twice; give each judge's file once")
    key = read_versioned_json(key_path, SheetKey, "human sheet")
    judges = {get_display_name(path): read_judgments(path, key) for path in sheet_paths}
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    for judgments in judges.values():
        for item_id, judgment in judgments.items():
            votes[item_id][judgment] += 1
    agreement, alpha = compute_agreement(votes.values())
    return HumanEvaluation(
        systems=key.systems,
        line_count=key.line_count,
        identical_count=key.identical_count,
        judges={name: _count_preferences(labels.values()) for name, labels in judges.items()},
        majority=_count_preferences(
            TIE if counts[0] == counts[1] else int(counts[1] > counts[0])
            for counts in votes.values()
        ),
        agreement=agreement,
        krippendorff_alpha=alpha,
    )


def compute_sign_test(first_wins: int, second_wins: int) -> float:
    """Return the exact two-sided p-value of the sign test. Ties are not counted."""
    trial_count = first_wins + second_wins
    tail = coefficient = 1
    for count in range(min(first_wins, second_wins)):  # `math.comb` for each term would be cubic.
        coefficient = coefficient * (trial_count - count) // (count + 1)
        tail += coefficient
    return min(2 * tail / 2**trial_count, 1.0)


def compute_agreement(votes: Iterable[Mapping[int, int]]) -> tuple[float | None, float | None]:
    """Return the observed agreement and Krippendorff's nominal alpha.

    `votes` has the count of each label for each item. A statistic is None where it is undefined.
    """
    label_counts: Counter[int] = Counter()
    matches = 0.0
    for counts in votes:
        if (judge_count := sum(counts.values())) > 1:
            label_counts.update(counts)
            matches += sum(count * (count - 1) for count in counts.values()) / (judge_count - 1)
    if not (total := label_counts.total()):
        return None, None
    observed = matches / total
    expected = sum(count * (count - 1) for count in label_counts.values()) / (total * (total - 1))
    return observed, None if expected == 1 else (observed - expected) / (1 - expected)


def format_evaluation(evaluation: HumanEvaluation) -> list[str]:
    """Format `evaluation` as a table with notes."""
    rows = [["judge", "sentences", *evaluation.systems, "tie", "sign test p"]]
    judges = list(evaluation.judges.items())
    for name, counts in judges + ([("majority", evaluation.majority)] if judges[1:] else []):
        total = sum(counts.wins) + counts.ties
        cells = (f"{count} ({count / total:.1%})" for count in (*counts.wins, counts.ties))
        rows.append([name, str(total), *cells, f"{counts.p_value:.3g}"])
    wins, p_value = evaluation.majority.wins, evaluation.majority.p_value
    winner = escape_control_characters(evaluation.systems[wins[1] > wins[0]])
    lines = [
        f"{winner} is significantly preferred."
        if p_value < 0.05
        else "Neither system is significantly preferred.",
        "",
        *format_table(rows, "<>>>>>"),
        "",
        f"Identical translations, which were not judged: {evaluation.identical_count} of "
        f"{evaluation.line_count} lines.",
    ]
    if evaluation.agreement is not None:
        alpha = evaluation.krippendorff_alpha
        alpha_text = "undefined" if alpha is None else f"{alpha:.2f}"
        lines.append(f"Agreement: {evaluation.agreement:.1%}. Krippendorff's alpha: {alpha_text}.")
    return lines


def _count_preferences(judgments: Iterable[int]) -> PreferenceCounts:
    counts = Counter(judgments)
    wins = counts[0], counts[1]
    return PreferenceCounts(wins=wins, ties=counts[TIE], p_value=compute_sign_test(*wins))
