"""Measure each rule's effect on Kendall's tau and the fuzzy reordering score (FRS)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from fairseq_reorder.alignment.links import check_links, parse_links
from fairseq_reorder.alignment.ranks import TargetRanks, target_ranks
from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.formatting.text_table import format_table
from fairseq_reorder.evaluation.order_scores import score_orders
from fairseq_reorder.syntax.engine.results import ReorderingResult, Summary
from fairseq_reorder.syntax.preorderer import load_rules
from fairseq_reorder.syntax.sentence_reader import read_sentences
from fairseq_reorder.syntax.settings import SentenceLimits
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks


@dataclass
class RuleEffect:
    """The effect of one rule. The field names are JSON keys.

    `fired`, `moved`, `better` and `worse` count the sentences in which the rule fired, moved a
    word, increased tau and decreased tau. `tau` and `frs` are the scores after this rule and all
    preceding rules.
    """

    name: str
    fired: int = 0
    moved: int = 0
    better: int = 0
    worse: int = 0
    tau: float = 0
    frs: float = 0


@dataclass
class RuleReport:
    """The baseline scores, each rule's effect and the sentence counts. Fields are JSON keys."""

    unchanged: RuleEffect
    rules: list[RuleEffect] = field(default_factory=list)
    scored: int = 0
    skipped: int = 0

    def format_lines(self) -> Iterator[str]:
        """Yield a table with one row per rule, followed by the sentence counts."""
        previous = self.unchanged
        rows = [
            ["tau", "change", "FRS", "change", "fired", "moved", "better", "worse", "rule"],
            [f"{previous.tau:.4f}", "", f"{previous.frs:.4f}", *[""] * 5, previous.name],
        ]
        for rule in self.rules:
            tau = f"{rule.tau:.4f}", f"{rule.tau - previous.tau:+.4f}"
            frs = f"{rule.frs:.4f}", f"{rule.frs - previous.frs:+.4f}"
            counts = map(str, (rule.fired, rule.moved, rule.better, rule.worse))
            rows.append([*tau, *frs, *counts, rule.name])
            previous = rule
        yield from format_table(rows, ">>>>>>>><")
        yield f"{self.scored} sentences scored; {self.skipped} skipped (no comparable word pairs)"


def score_rule_files(
    rules: Sequence[StrPath],
    source_path: str,
    alignment_path: str | None,
    *,
    parser: str | None,
    trees: bool,
    limits: SentenceLimits,
    workers: int | None,
    one_based: bool,
) -> tuple[RuleReport, Summary]:
    """Apply `rules` to `source_path`, and score each rule against `alignment_path`.

    Returns the report and the status counts. Raises `InputError` if `alignment_path` is None or
    equals `source_path`.
    """
    if alignment_path is None or source_path == alignment_path:
        raise InputError("SRC requires LINKS, and they must be different files")
    with load_rules(rules, parser, trees, limits, workers, trace=True) as preorderer:
        results = preorderer.apply_rules(read_sentences(source_path, trees))
        report = score_rules(results, preorderer.rule_names, alignment_path, one_based)
    return report, preorderer.summary


def score_rules(
    results: Iterable[ReorderingResult],
    rule_names: Sequence[str],
    alignment_path: StrPath,
    one_based: bool = False,
) -> RuleReport:
    """Score the traced `results` against the word alignments in `alignment_path`.

    A failed sentence keeps its order and is counted for no rule. Raises `InputError` if the line
    counts differ or there are no alignments.
    """
    report = RuleReport(RuleEffect("unchanged order"), list(map(RuleEffect, rule_names)))
    file_name, results = get_display_name(alignment_path), iter(results)
    link_count = 0
    blocks = read_blocks(alignment_path)
    for first_line, (lines,) in blocks:
        block = list(islice(results, len(lines)))
        if len(block) < len(lines):
            line_count = (
                first_line - 1 + len(lines) + sum(len(remaining.columns[0]) for remaining in blocks)
            )
            raise _build_length_error(first_line - 1 + len(block), file_name, line_count)
        lengths = [len(result.words) for result in block]
        alignments = parse_links(lines, file_name, first_line, one_based=one_based)
        check_links(alignments, np.array(lengths), None, file_name, first_line)
        link_count += len(alignments.values)
        _add_block(report, block, target_ranks(alignments, lengths))
    sentence_count = report.scored + report.skipped
    if extra_count := sum(1 for _ in results):
        raise _build_length_error(sentence_count + extra_count, file_name, sentence_count)
    if not (link_count and report.scored):
        raise InputError(f"{file_name} contains no word alignments to score against")
    for effect in (report.unchanged, *report.rules):
        effect.tau /= report.scored
        effect.frs /= report.scored
    return report


def _build_length_error(sentence_count: int, file_name: str, line_count: int) -> InputError:
    return InputError(
        f"the source has {sentence_count} sentences, but {file_name} has {line_count} lines"
    )


def _add_block(report: RuleReport, block: list[ReorderingResult], reference: TargetRanks) -> None:
    """Add the counts and score sums of the sentences in `block` to `report`."""
    permutations_by_rule: list[list[tuple[int, Sequence[int]]]] = [[] for _ in report.rules]
    for sentence_index, result in enumerate(block):
        for rule_index, _, reordering in () if result.reason else result.steps:
            report.rules[rule_index].fired += 1
            if reordering:
                permutations_by_rule[rule_index].append((sentence_index, reordering.permutation))
    orders: list[Sequence[int]] = [list(range(len(result.words))) for result in block]
    scores = score_orders(reference)
    report.scored += scores.scored_count
    report.skipped += scores.skipped
    for effect, changes in zip(
        [report.unchanged, *report.rules], [[], *permutations_by_rule], strict=True
    ):
        changes = [
            (sentence_index, order)
            for sentence_index, order in changes
            if order != orders[sentence_index]
        ]
        if changes:
            for sentence_index, order in changes:
                orders[sentence_index] = order
            previous, scores = scores, score_orders(reference, orders)
            effect.moved += len(changes)
            effect.better += int(np.count_nonzero(scores.sentence_tau > previous.sentence_tau))
            effect.worse += int(np.count_nonzero(scores.sentence_tau < previous.sentence_tau))
        effect.tau += float(scores.sentence_tau.sum())
        effect.frs += float(scores.sentence_frs.sum())
