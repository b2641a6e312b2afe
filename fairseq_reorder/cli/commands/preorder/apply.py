"""The `preorder apply` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli import rule_options
from fairseq_reorder.cli.options import InputFile, OutputFile, Threads
from fairseq_reorder.errors import InputError
from fairseq_reorder.syntax.settings import SentenceLimits


def command(
    file: InputFile = "-",
    model: Annotated[
        str | None,
        typer.Option(metavar="M", help="A model from `preorder train` or `fairseq-train`."),
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="The new location of the model's encoder directory."),
    ] = None,
    rules: rule_options.RuleSets = None,
    permutation: Annotated[
        bool, typer.Option("--permutation", help="Write source indices instead of words.")
    ] = False,
    trees: rule_options.Trees = False,
    raw: Annotated[bool, typer.Option("--raw", help="Tokenize the input first.")] = False,
    language: Annotated[
        str, typer.Option("--language", "-l", help="Language code for --raw, such as de or jpn.")
    ] = "en",
    parser: rule_options.ParserName = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Print each rule application to standard error.")
    ] = False,
    min_words: rule_options.MinWords = SentenceLimits.min_words,
    max_words: rule_options.MaxWords = SentenceLimits.max_words,
    max_symbols: rule_options.MaxSymbols = SentenceLimits.max_symbol_fraction,
    timeout: rule_options.Timeout = SentenceLimits.timeout_seconds,
    threads: Threads = None,
    output: OutputFile = None,
) -> None:
    """Reorder each sentence into the target language's word order, with a model or with rules."""
    from fairseq_reorder.text.writer import check_output_paths
    from fairseq_reorder.workflow import file_preordering

    limits = SentenceLimits(min_words, max_words, max_symbols, timeout)
    if bool(model) == bool(rules):
        raise InputError("give either --model or --rules")
    if model and (trees or parser or explain or limits != SentenceLimits()):
        raise InputError("--trees, --parser, --explain and the limits go with --rules, not --model")
    if rules and encoder:
        raise InputError("--encoder goes with --model, not --rules")
    check_output_paths([output], [file, model, *(rules or [])])
    raw_language = language if raw else None

    if model:
        preorderer, tokenizer_version = file_preordering.load_learned_model(model, threads, encoder)
        from fairseq_reorder.syntax.sentence_reader import read_sentences

        sentences = read_sentences(file, trees, raw_language, tokenizer_version)
        results = file_preordering.reorder_with_model(preorderer, sentences)
        file_preordering.write_reordered_sentences(results, output, as_indices=permutation)
        return
    from fairseq_reorder.syntax.preorderer import load_rules
    from fairseq_reorder.syntax.sentence_reader import read_sentences

    with load_rules(rules or [], parser, trees, limits, threads, explain) as rule_preorderer:
        sentences = read_sentences(file, trees, raw_language)
        results = file_preordering.reorder_with_rules(
            rule_preorderer, sentences, print_traces=explain
        )
        file_preordering.write_reordered_sentences(results, output, as_indices=permutation)
