"""The `tsurgeon` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import OutputFile


def command(
    script: Annotated[
        str, typer.Argument(metavar="SCRIPT", help="A rule file, or a built-in rule set.")
    ],
    trees: Annotated[
        str, typer.Argument(metavar="[TREES]", help="Bracketed trees; standard input by default.")
    ] = "-",
    then: Annotated[
        list[str] | None,
        typer.Option(metavar="SCRIPT", help="Another script to apply afterward. Repeatable."),
    ] = None,
    output: OutputFile = None,
) -> None:
    """Edit trees with Tsurgeon rules and print them, one per line."""
    from fairseq_reorder.runtime.process import tune_gc_for_trees
    from fairseq_reorder.syntax.rule_sets import find_rules
    from fairseq_reorder.syntax.treebanks import edit_file
    from fairseq_reorder.syntax.tsurgeon.script import Script
    from fairseq_reorder.text.writer import check_output_paths, open_output

    rule_paths = list(map(find_rules, [script, *(then or [])]))
    check_output_paths([output], [trees, *rule_paths])
    rules = Script.load(*rule_paths)
    tune_gc_for_trees()
    with open_output(output) as writer:
        writer.write_lines("" if tree is None else str(tree) for tree in edit_file(rules, trees))
