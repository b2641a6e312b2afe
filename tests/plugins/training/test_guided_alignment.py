from itertools import product

import numpy as np
import pytest
import torch
from grammar import translate
from hypothesis import given
from hypothesis import strategies as st

from fairseq_reorder.alignment.projection import project_links
from fairseq_reorder.data.symbols import EOS
from fairseq_reorder.decoding.coverage import Lexicon
from fairseq_reorder.errors import ReorderError
from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.plugins.generation.fairseq_engine import build_task_args, load_model
from fairseq_reorder.plugins.tasks.translation_config import ReorderTranslationConfig
from fairseq_reorder.plugins.tasks.translation_task import ReorderTranslationTask
from fairseq_reorder.plugins.training.guided_alignment import GuidedLossWeights, compute_successors
from fairseq_reorder.plugins.training.upstream_backend import UpstreamBackend
from fairseq_reorder.text.ragged import Ragged

GUIDED = "--task reorder_translation --guide-attention 0.5 --guide-order 0.5 --guide-words 0.3"
SINGLE_LOSS_WEIGHTS = [
    GuidedLossWeights(1, 0, 0),
    GuidedLossWeights(0, 1, 0),
    GuidedLossWeights(0, 0, 1),
]
word_sizes = st.lists(st.integers(1, 3), min_size=1, max_size=4)


def build_task(data, **flags):
    return ReorderTranslationTask(
        build_task_args(ReorderTranslationConfig, data=str(data), **flags)
    )


def compute_guided_loss_only(guided_losses, model, batch):
    def zero_criterion(model, sample):
        model(**sample["net_input"])
        return 0, 1, {}

    torch.manual_seed(1)
    backend = UpstreamBackend("cpu", torch.float32, guided_losses)
    return backend.run_forward_backward(model, zero_criterion, batch, 0, False).loss


@given(st.lists(st.tuples(word_sizes, word_sizes, st.randoms()), min_size=1, max_size=4))
def test_projection_aligns_all_subwords_of_aligned_words(pairs):
    links, expected, ends = [], [], ([], [])
    for *sides, random in pairs:
        words = [np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]) for sizes in sides]
        links.append([pair for pair in np.ndindex(*map(len, sides)) if random.random() < 0.4])
        expected.append(
            [list(pair) for i, j in links[-1] for pair in product(words[0][i], words[1][j])]
        )
        for side_ends, subwords in zip(ends, words, strict=True):
            side_ends.append([subword == word[-1] for word in subwords for subword in word])
    actual = project_links(Ragged.from_rows(links, 2), *map(Ragged.from_rows, ends))
    assert actual.tolist() == expected


@pytest.mark.parametrize("left", [True, False])
def test_batch_alignments_account_for_padding(synthetic_corpus, left):
    task = build_task(
        synthetic_corpus.data, guide_order=1.0, left_pad_source=left, left_pad_target=not left
    )
    batch = task.build_loss_dataset("train").collater(list(range(40)))
    rows, targets, sources = batch["links"].nonzero().T
    actual = zip(
        batch["net_input"]["src_tokens"][rows, sources], batch["target"][rows, targets], strict=True
    )
    token_pairs = {(task.src_dict[source], task.src_dict[target]) for source, target in actual}
    assert len(token_pairs) > 30
    assert token_pairs == {(source, translate(source)) for source, _ in token_pairs}


def test_only_the_training_split_has_alignments(synthetic_corpus):
    task = build_task(synthetic_corpus.data, guide_attention=1.0, train_subset="valid")
    assert "links" in task.build_loss_dataset("valid").collater([0])
    assert "links" not in task.build_loss_dataset("test").collater([0])


def test_successor_is_the_next_aligned_token_in_target_order():
    links = torch.zeros(1, 5, 4)
    links[0, [0, 2, 3, 4], [2, 0, 0, 1]] = 1  # Target 1 has no link, and source 0 has pair.
    assert compute_successors(links, torch.zeros(1, 4))[0].nonzero().tolist() == [[0, 1], [2, 0]]


@pytest.mark.parametrize("guided_losses", SINGLE_LOSS_WEIGHTS)
def test_training_lowers_each_loss(synthetic_corpus, guided_losses):
    task = build_task(synthetic_corpus.data, guide_order=1.0)
    batch = task.build_loss_dataset("train").collater(list(range(40)))
    guided, plain = (
        compute_guided_loss_only(guided_losses, load_model(task, str(path)), batch)
        for path in (synthetic_corpus.train_model(GUIDED, 250), synthetic_corpus.baseline())
    )
    assert 0 < guided < plain / 3


def test_diagonal_alignments_are_monotonic_and_leave_the_lexicon_unchanged(synthetic_corpus):
    control, guided = (
        build_task(synthetic_corpus.data, guide_order=1.0, diagonal_alignments=value)
        for value in (True, False)
    )
    diagonal, real = (
        task.build_loss_dataset("train").get_aligned_pairs(np.arange(40))[2]
        for task in (control, guided)
    )
    assert all((np.diff(links[links[:, 0].argsort(), 1]) >= 0).all() for links in diagonal)
    assert not all((np.diff(links[links[:, 0].argsort(), 1]) >= 0).all() for links in real)
    source, target = (side[0].tolist() for side in guided.read_binarized_pairs("train"))
    assert control.lexicon.compute_coverage(source, [target]) == guided.lexicon.compute_coverage(
        source, [target]
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stream osm", "--stream baseline"),
        ("--decoder-layerdrop 0.1", "with --decoder-layerdrop"),
    ],
)
def test_guided_alignment_rejects_unsupported_flags(
    synthetic_corpus, run_fairseq, tmp_path, flags, message
):
    with pytest.raises(ReorderError, match=message):
        run_fairseq(
            "train",
            synthetic_corpus.data,
            *synthetic_corpus.tiny_model_flags,
            *f"{GUIDED} {flags}".split(),
            "--save-dir",
            tmp_path,
        )


def test_coverage_follows_its_definition(tmp_path):
    source, target = [[10, 11, EOS], [10, EOS]], [[20, 21, EOS], [20, 20, EOS]]
    links = Ragged.from_rows([[(0, 0), (1, 1)], [(0, 1)]], 2)
    Lexicon.from_links([(*map(Ragged.from_rows, (source, target)), links)]).save(
        tmp_path / "lexicon"
    )
    lexicon = Lexicon.load(tmp_path / "lexicon")
    actual = lexicon.compute_coverage([10, 11, 99, EOS], [[21, 20, EOS], [20, 20, EOS], [EOS]])
    assert actual == pytest.approx(np.log([0.51 * 0.51 * 0.01, 0.51 * 0.01 * 0.01, 0.01**3]))
    assert lexicon.compute_coverage([EOS], [[EOS]]) == [0]


def test_coverage_reranking_translates_more_source_words(synthetic_corpus, run_fairseq):
    def count_translated_words(weight):
        flags = (
            "--task",
            "reorder_translation",
            "--path",
            synthetic_corpus.baseline(),
            "--coverage",
            weight,
        )
        lines = zip(
            run_fairseq("generate", synthetic_corpus.data, *flags).get_lines("H"),
            synthetic_corpus.read_lines("test.xx"),
            strict=True,
        )
        return sum(len(set(actual.split()) & set(expected.split())) for actual, expected in lines)

    assert count_translated_words(5) > count_translated_words(0)
