"""Score permutation files against word alignments, and test their differences."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from fairseq_reorder.alignment.permutations import parse_permutations
from fairseq_reorder.alignment.ranks import target_ranks
from fairseq_reorder.alignment.source_corpus import read_aligned_source_blocks
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.formatting.text_table import format_table
from fairseq_reorder.evaluation.order_scores import OrderScores, score_orders
from fairseq_reorder.evaluation.significance import RESAMPLE_COUNT, paired_bootstrap
from fairseq_reorder.text.reader import StrPath, get_display_name

UNCHANGED_ORDER_NAME = "unchanged order"


class OrderRow(TypedDict):
    """The scores of one word order, and its significance tests against another order."""

    name: str
    tau: float
    frs: float
    against: NotRequired[OrderDifference]  # Absent for the unchanged order.


class OrderDifference(TypedDict):
    """The name of the order compared against, and the fields of a `Difference` for each metric."""

    name: str
    tau: dict[str, float]
    frs: dict[str, float]


class OrderReport(TypedDict):
    """The JSON output of `evaluate order`."""

    scored: int
    skipped: int
    unaligned_fraction: float
    resamples: int
    seed: int
    orders: list[OrderRow]


def compare_order_files(
    source: StrPath,
    links: StrPath,
    orders: Sequence[StrPath],
    *,
    one_based: bool = False,
    seed: int = 1,
) -> OrderReport:
    """Score the permutation files `orders`, and test their differences as `compare_orders` does."""
    return compare_orders(score_order_files(source, links, orders, one_based=one_based), seed)


def score_order_files(
    source: StrPath, links: StrPath, orders: Sequence[StrPath], *, one_based: bool = False
) -> list[tuple[str, OrderScores]]:
    """Return the name and scores of the unchanged order, then of each file in `orders`.

    Raises `InputError` if `links` contains no links or a line is not a permutation.
    """
    names = [UNCHANGED_ORDER_NAME, *map(get_display_name, orders)]
    block_scores: list[list[OrderScores]] = [[] for _ in names]
    link_count = 0
    for block in read_aligned_source_blocks(source, links, *orders, one_based=one_based):
        lengths = [len(words) for words in block.sentences]
        link_count += len(block.links.values)
        reference = target_ranks(block.links, lengths)
        block_scores[0].append(score_orders(reference))
        for name, lines, scores in zip(
            names[1:], block.extra_columns, block_scores[1:], strict=True
        ):
            permutations = parse_permutations(lines, lengths, name, block.first_line)
            scores.append(score_orders(reference, permutations))
    if not link_count:
        raise InputError(f"{get_display_name(links)} contains no word alignments")
    return list(zip(names, map(OrderScores.concatenate, block_scores), strict=True))


def compare_orders(systems: Sequence[tuple[str, OrderScores]], seed: int = 1) -> OrderReport:
    """Run paired bootstrap tests on the result of `score_order_files`.

    The first file is tested against the unchanged order, and the other files against the first.
    """
    rows: list[OrderRow] = []
    for index, (name, scores) in enumerate(systems):
        rows.append({"name": name, "tau": scores.tau, "frs": scores.frs})
        if index:
            baseline_name, baseline = systems[min(index - 1, 1)]
            tau = paired_bootstrap(scores.sentence_tau, baseline.sentence_tau, seed=seed)
            frs = paired_bootstrap(scores.sentence_frs, baseline.sentence_frs, seed=seed)
            rows[-1]["against"] = {
                "name": baseline_name,
                "tau": tau._asdict(),
                "frs": frs._asdict(),
            }
    unchanged = systems[0][1]
    return {
        "scored": unchanged.scored_count,
        "skipped": unchanged.skipped,
        "unaligned_fraction": unchanged.unaligned_fraction,
        "resamples": RESAMPLE_COUNT,
        "seed": seed,
        "orders": rows,
    }


def format_order_report(report: OrderReport) -> list[str]:
    """Format `report` as a table of scores, followed by the significance tests."""
    rows = [(f"{row['tau']:.4f}", f"{row['frs']:.4f}", row["name"]) for row in report["orders"]]
    lines = format_table([("tau", "FRS", "order"), *rows], "<<<")
    lines.append(
        f"{report['scored']} sentences scored; {report['skipped']} skipped because their word "
        "alignments define no total order"
    )
    lines.append(
        f"{report['unaligned_fraction']:.1%} of the words in the scored sentences are unaligned, "
        "and both scores exclude them"
    )
    for row in report["orders"][1:]:
        lines += [
            "",
            f"{row['name']} against {row['against']['name']} "
            f"(paired bootstrap, {report['resamples']} resamples, seed {report['seed']})",
        ]
        for label, difference in (("tau", row["against"]["tau"]), ("FRS", row["against"]["frs"])):
            template = "  {} {mean:+.4f}, 95% interval {low:+.4f} to {high:+.4f}, p = {p_value:.3f}"
            lines.append(template.format(label, **difference))
    return lines
