"""The `phrase train` command."""

from typing import Annotated

import typer

from fairseq_reorder.cli.options import LinksFile, OneBased, Seed, SourceFile, TargetFile, Threads
from fairseq_reorder.errors import InputError
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.phrase_based.settings import TableSettings


def command(
    source: SourceFile,
    target: TargetFile,
    links: LinksFile,
    save_dir: Annotated[str, typer.Option(metavar="MODEL", help="Output directory.")],
    monolingual: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="More tokenized target text. Repeatable."),
    ] = None,
    arpa: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Use this ARPA language model instead of training one."),
    ] = None,
    classes: Annotated[
        int | None, typer.Option(min=1, help="Add an OSM over this many word classes, such as 50.")
    ] = None,
    tags: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SRC_TAGS TGT_TAGS", help="Add an OSM over the tags in these files."),
    ] = None,
    taggers: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SRC_MODEL TGT_MODEL", help="Add an OSM over spaCy's tags."),
    ] = None,
    neural_model: Annotated[
        list[str] | None,
        typer.Option(metavar="M", help="Add a model from `lm train` to the search. Repeatable."),
    ] = None,
    distortion_limit: Annotated[
        int, typer.Option(help="The longest jump between phrases, in source words.")
    ] = SearchSettings.distortion_limit,
    max_phrase_length: Annotated[
        int, typer.Option(min=1, help="The longest phrase, in words.")
    ] = TableSettings.max_phrase_length,
    max_sentence_length: Annotated[
        int, typer.Option(min=1, max=1000, help="Drop pairs with more words on a side.")
    ] = TableSettings.max_sentence_length,
    language_model_order: Annotated[
        int, typer.Option(min=1, help="The n-gram order of the language model.")
    ] = TableSettings.language_model_order,
    one_based: OneBased = False,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Train a phrase table, a reordering table, a language model and an OSM."""
    if tags and taggers:
        raise InputError("--tags and --taggers are mutually exclusive")
    if arpa and monolingual:
        raise InputError("--arpa and --monolingual are mutually exclusive")
    search = SearchSettings(distortion_limit=distortion_limit)

    from fairseq_reorder.phrase_based.model_training import train_model_directory

    train_model_directory(
        (source, target, links),
        save_dir,
        TableSettings(max_phrase_length, max_sentence_length, language_model_order),
        search,
        monolingual=monolingual or (),
        arpa_path=arpa,
        taggers=[(source, tags[0]), (target, tags[1])] if tags else taggers or (),
        class_count=classes,
        neural_model_paths=neural_model or (),
        one_based=one_based,
        seed=seed,
        threads=threads,
    )
