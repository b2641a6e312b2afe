"""The `tregex` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import OutputFile


def command(
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="A Tregex pattern.")],
    trees: Annotated[
        str, typer.Argument(metavar="[TREES]", help="Bracketed trees; standard input by default.")
    ] = "-",
    names: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="NAME", help="Print the node with this name. Repeatable."),
    ] = None,
    whole: Annotated[bool, typer.Option("--whole", help="Print each matching tree once.")] = False,
    unique: Annotated[
        bool, typer.Option("--unique", help="Print only the first match at each node.")
    ] = False,
    words: Annotated[bool, typer.Option("--words", help="Print only the leaves.")] = False,
    with_line_numbers: Annotated[
        bool, typer.Option("--line-number", "-n", help="Prefix each match with its line number.")
    ] = False,
    count: Annotated[
        bool, typer.Option("--count", help="Print only the number of matches.")
    ] = False,
    output: OutputFile = None,
) -> None:
    """Print the subtrees that match a pattern, one per line."""
    from fairseq_reorder.runtime.process import tune_gc_for_trees
    from fairseq_reorder.syntax.treebanks import format_match, search_file
    from fairseq_reorder.syntax.tregex.pattern import Pattern
    from fairseq_reorder.text.writer import check_output_paths, open_output

    check_output_paths([output], [trees])
    matches = search_file(Pattern(pattern), trees, names or [], whole_tree=whole, unique=unique)
    tune_gc_for_trees()
    with open_output(output) as writer:
        if count:
            writer.write_lines([str(sum(1 for _ in matches))])
        else:
            writer.write_lines(
                format_match(line_number if with_line_numbers else None, nodes, words)
                for line_number, nodes in matches
            )
