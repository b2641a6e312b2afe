"""The options that `preorder apply` and `evaluate rules` share."""

from typing import Annotated

import typer

from fairseq_reorder.syntax.rule_sets import list_builtin_rule_sets

RuleSets = Annotated[
    list[str] | None,
    typer.Option(
        "--rules",
        metavar="SET|PATH",
        help=f"{', '.join(list_builtin_rule_sets())} or a rule file. Repeat to apply several.",
    ),
]
ParserName = Annotated[
    str | None,
    typer.Option(
        "--parser",
        metavar="NAME",
        help="spacy (the default), spacy:MODEL, bllip, bllip:DIR or a CoreNLP server's URL.",
    ),
]
Trees = Annotated[bool, typer.Option("--trees", help="Read bracketed parse trees.")]
MinWords = Annotated[int, typer.Option(min=1, help="Skip sentences with fewer tokens.")]
MaxWords = Annotated[int, typer.Option(min=1, help="Skip sentences with more tokens.")]
MaxSymbols = Annotated[
    float,
    typer.Option(
        min=0, max=1, help="Skip sentences whose fraction of symbol tokens exceeds this value."
    ),
]
Timeout = Annotated[float, typer.Option(help="Timeout per sentence, in seconds of CPU time.")]
