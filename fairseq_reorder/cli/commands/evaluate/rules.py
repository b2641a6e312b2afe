"""The `evaluate rules` command."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from fairseq_reorder.cli import rule_options
from fairseq_reorder.cli.options import OneBased, OutputFile, Threads
from fairseq_reorder.syntax.settings import SentenceLimits


def command(
    rules: rule_options.RuleSets,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SRC]", help="Tokenized English text, or trees with --trees."),
    ] = None,
    links: Annotated[
        str | None, typer.Argument(metavar="[LINKS]", help="Word alignments, as i-j links.")
    ] = None,
    trees: rule_options.Trees = False,
    parser: rule_options.ParserName = None,
    one_based: OneBased = False,
    as_json: Annotated[bool, typer.Option("--json", help="Write the scores as JSON.")] = False,
    min_words: rule_options.MinWords = SentenceLimits.min_words,
    max_words: rule_options.MaxWords = SentenceLimits.max_words,
    max_symbols: rule_options.MaxSymbols = SentenceLimits.max_symbol_fraction,
    timeout: rule_options.Timeout = SentenceLimits.timeout_seconds,
    threads: Threads = None,
    output: OutputFile = None,
) -> None:
    """Report each rule's effect on Kendall's tau and FRS. Without SRC, check the examples."""
    from fairseq_reorder.syntax.rule_examples import check_rule_files
    from fairseq_reorder.text.writer import check_output_paths, open_output

    rule_sets = rules or []
    check_output_paths([output], [source, links, *rule_sets])
    if source is None:
        count = check_rule_files(rule_sets)
        lines = [json.dumps({"examples": count}) if as_json else f"all {count} examples passed"]
    else:
        from fairseq_reorder.syntax.rule_scores import score_rule_files

        limits = SentenceLimits(min_words, max_words, max_symbols, timeout)
        report, summary = score_rule_files(
            rule_sets,
            source,
            links,
            parser=parser,
            trees=trees,
            limits=limits,
            workers=threads,
            one_based=one_based,
        )
        print(summary, file=sys.stderr)
        lines = [json.dumps(asdict(report), indent=2)] if as_json else list(report.format_lines())
    with open_output(output) as writer:
        writer.write_lines(lines)
