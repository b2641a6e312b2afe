"""Converts paths of the search graph to words, word alignments and feature vectors."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fairseq_reorder.alignment.links import sort_links
from fairseq_reorder.phrase_based.features.feature_set import REORDERING_FEATURES
from fairseq_reorder.phrase_based.orientations import ORIENTATIONS
from fairseq_reorder.phrase_based.search.options import BatchOptions
from fairseq_reorder.phrase_based.search.records import EMPTY_OPTION
from fairseq_reorder.phrase_based.search.workspace import Workspace
from fairseq_reorder.text.ragged import Ragged, compute_offsets

# The `HYPOTHESIS` field of each counting feature of the OSM that depends on the context.
COUNT_FIELDS = {
    "osm_gaps": "gap_count",
    "osm_open_gaps": "open_gap_count",
    "osm_gap_width": "gap_width",
}


class NBestList(NamedTuple):
    """The distinct translations of one sentence, best first. It has at least one."""

    translations: list[list[str]]
    links: Ragged  # Sorted (source index, target index) pairs.
    features: np.ndarray  # Unweighted, with a column for each of `Decoder.feature_names`.
    scores: np.ndarray


class Derivations(NamedTuple):
    """The concatenated paths of one sentence. Each path starts with the empty option."""

    hypotheses: np.ndarray
    model_scores: np.ndarray
    path_lengths: np.ndarray


def copy_derivations(workspace: Workspace, paths: Ragged) -> Derivations:
    """Copy the hypotheses of `paths`, which the next search in `workspace` overwrites."""
    hypotheses = workspace.hypotheses.take(paths.values)
    return Derivations(hypotheses, workspace.model_scores[paths.values], paths.lengths)


def build_nbest_lists(
    derivations: Sequence[Derivations],
    options: BatchOptions,
    words: np.ndarray,
    sequence_names: Sequence[str],
    weights: Mapping[str, float],
) -> list[NBestList]:
    """Return the list of each sentence, with features in the order of `weights`.

    `words` is an object array of the batch's vocabulary. `sequence_names` are the feature names of
    the columns of `model_scores`.
    """
    steps, model_scores, path_lengths = (
        np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in zip(*derivations, strict=True)
    )
    paths = Ragged(steps, compute_offsets(path_lengths))
    columns = _get_step_features(steps, options)
    columns |= dict(zip(sequence_names, model_scores.T, strict=True))
    step_features = np.array([columns[name] for name in weights], np.float64)
    features = np.add.reduceat(step_features, paths.offsets[:-1], axis=1).T.copy()
    scores = (features * list(weights.values())).sum(axis=1)
    target, links = _concatenate_phrases(paths, options)
    translations = Ragged(words[target.values], target.offsets).tolist()
    lists = []
    for start, end in pairwise(compute_offsets([len(item.path_lengths) for item in derivations])):
        offsets = links.offsets[start : end + 1]
        list_links = Ragged(links.values[offsets[0] : offsets[-1]], offsets - offsets[0])
        lists.append(
            NBestList(translations[start:end], list_links, features[start:end], scores[start:end])
        )
    return lists


def _get_step_features(steps: np.ndarray, options: BatchOptions) -> dict[str, np.ndarray]:
    """Return each step's contribution to the features, except those of the sequence models."""
    option_indices = steps["option"]
    previous_indices = np.where(
        steps["start"] < steps["end"], np.roll(option_indices, 1), EMPTY_OPTION
    )
    reordering = np.zeros((len(REORDERING_FEATURES), len(steps)))
    for columns, rows in (
        (steps["backward_orientation"], option_indices),
        (steps["forward_orientation"] + len(ORIENTATIONS), previous_indices),
    ):
        reordering[columns, np.arange(len(steps))] = options.reordering_scores[rows, columns]
    return {
        **{name: values[option_indices] for name, values in options.features.items()},
        **{name: steps[field] for name, field in COUNT_FIELDS.items()},
        **dict(zip(REORDERING_FEATURES, reordering, strict=True)),
        "distortion": -steps["distortion"],
    }


def _concatenate_phrases(paths: Ragged, options: BatchOptions) -> tuple[Ragged, Ragged]:
    """Return the words and the links of `paths`, whose values are hypotheses."""
    steps = paths.values
    target, links = options.target.take(steps["option"]), options.links.take(steps["option"])
    target_offsets, path_indices = target.offsets[paths.offsets], paths.compute_row_indices()
    origins = np.column_stack([steps["start"], target.offsets[:-1] - target_offsets[path_indices]])
    positions = (links.values + origins[links.compute_row_indices()]).astype(np.int32)
    sorted_links = sort_links(Ragged(positions, links.offsets[paths.offsets]))
    return Ragged(target.values, target_offsets), sorted_links
