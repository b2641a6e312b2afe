"""Scores aligned files and rescores n-best files, for `lm score` and `lm rescore`."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairseq_reorder.alignment.corpus import read_aligned_blocks
from fairseq_reorder.alignment.links import parse_links
from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.hypotheses import NBestList
from fairseq_reorder.lm.model import ReorderingModel
from fairseq_reorder.lm.nbest.formats import ParsedNBestList, read_nbest
from fairseq_reorder.lm.rescoring import Ranking, Rescorer, batch_by_hypothesis_count
from fairseq_reorder.runtime.progress import show_progress
from fairseq_reorder.text.reader import StrPath, get_display_name, read_blocks
from fairseq_reorder.text.vocabulary import Vocabulary
from fairseq_reorder.text.writer import open_output

_format_score = "{:.4f}".format


def write_scores(
    model: ReorderingModel,
    source: StrPath,
    target: StrPath,
    links: StrPath,
    output: StrPath | None,
    *,
    tokens: bool = False,
    normalized: bool = True,
    one_based: bool = False,
) -> None:
    """Write the log-probability of each sentence pair to `output`, or to standard output.

    If `tokens` is true, each line has three tab-separated fields: the total, the target stream and
    its token scores. If `normalized` is false, the softmax is skipped.
    """
    vocabulary = Vocabulary()
    with open_output(output) as file, show_progress("Scoring") as advance:
        for block in read_aligned_blocks(source, target, links, vocabulary, one_based=one_based):
            if tokens:
                file.write_lines(
                    f"{sum(scores):.4f}\t{' '.join(stream)}\t{' '.join(map(_format_score, scores))}"
                    for stream, scores in model.score_block_tokens(block, vocabulary, normalized)
                )
            else:
                file.write_lines(
                    map(_format_score, model.score_block(block, vocabulary, normalized))
                )
            advance(len(block.source))


def tune_on_files(
    rescorer: Rescorer, source: StrPath, nbest: StrPath, reference: StrPath, seed: int = 1
) -> dict[str, float]:
    """Tune `rescorer` on the file `nbest` and tokenized references, and return its weights."""
    sources, references = _read_columns(source, reference)
    lists = (hypotheses for hypotheses, _ in _read_nbest_for_sources(sources, source, nbest))
    return rescorer.tune(sources, lists, references, seed=seed)


def write_rescored_output(
    rescorer: Rescorer,
    source: StrPath,
    nbest: StrPath,
    output: StrPath | None,
    *,
    write_nbest: bool = False,
) -> None:
    """Write the best translation of each source line to `output`, or to standard output.

    If `write_nbest` is true, write the reranked n-best lists in their input format instead. Raises
    `InputError` if `nbest` does not match the lines of `source`.
    """
    (sources,) = _read_columns(source)
    with open_output(output) as file, show_progress("Rescoring", len(sources)) as advance:
        for block in batch_by_hypothesis_count(_read_nbest_for_sources(sources, source, nbest)):
            lists, parsed_lists = zip(*block, strict=True)
            rankings = rescorer.rank(
                [sources[parsed_list.line_index] for parsed_list in parsed_lists], lists
            )
            for parsed_list, ranking in zip(parsed_lists, rankings, strict=True):
                if write_nbest:
                    file.write_lines(_format_ranked_list(parsed_list, ranking))
                else:
                    best_translation = (
                        parsed_list.entries[ranking.order[0]].translation if ranking.order else ""
                    )
                    file.write_lines([best_translation])
            advance(len(block))


def _format_ranked_list(parsed_list: ParsedNBestList, ranking: Ranking) -> Iterator[str]:
    yield from parsed_list.header_lines
    for index in ranking.order:
        added_features = {name: values[index] for name, values in ranking.features.items()}
        yield from parsed_list.entries[index].format_lines(ranking.scores[index], added_features)


def _read_columns(*paths: StrPath) -> list[list[str]]:
    blocks = [block.columns for block in read_blocks(*paths, tokenized=len(paths))]
    return [[line for block in blocks for line in block[column]] for column in range(len(paths))]


def _read_nbest_for_sources(
    sources: Sequence[str], source: StrPath, nbest: StrPath
) -> Iterator[tuple[NBestList, ParsedNBestList]]:
    """Yield an n-best list for each source line. Only an empty line may have no hypotheses."""
    source_name, nbest_name = get_display_name(source), get_display_name(nbest)
    parsed_lists = read_nbest(nbest)
    next_list = next(parsed_lists, None)
    for line_index, line in enumerate(sources):
        if next_list and next_list.line_index == line_index:
            parsed_list, next_list = next_list, next(parsed_lists, None)
        elif line.strip():
            raise InputError(
                f"{nbest_name} has no sentence {line_index} for line {line_index + 1} of "
                f"{source_name} ({len(sources)} lines)"
            )
        else:
            parsed_list = ParsedNBestList(line_index, [], [])
        hypotheses = [entry.hypothesis for entry in parsed_list.entries]
        if not _are_links_in_range(line, hypotheses):
            raise InputError(
                f"{nbest_name}, sentence {line_index}: a link is out of range for line "
                f"{line_index + 1} of {source_name}.\n"
                "The source file must contain the decoder's input tokens, in the same order."
            )
        yield hypotheses, parsed_list
    if next_list:
        raise InputError(
            f"{nbest_name} has a sentence {next_list.line_index} (0-based), but {source_name} has "
            f"{len(sources)} lines"
        )


def _are_links_in_range(source: str, hypotheses: NBestList) -> bool:
    aligned_hypotheses = [hypothesis for hypothesis in hypotheses if hypothesis.links]
    if not aligned_hypotheses:
        return True
    links = parse_links([hypothesis.links or "" for hypothesis in aligned_hypotheses])
    lengths = np.repeat(
        [len(hypothesis.tokens.split()) for hypothesis in aligned_hypotheses], links.lengths
    )
    return bool(np.all((links.values[:, 0] < len(source.split())) & (links.values[:, 1] < lengths)))
