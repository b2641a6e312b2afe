"""The training flags that a plan derives from the corpus, the device and the experiment file."""

import pytest

from fairseq_reorder.workflow.experiment.corpus_size import CorpusSize
from fairseq_reorder.workflow.experiment.defaults import TRAINING_DEFAULTS, TrainingDefaults
from fairseq_reorder.workflow.experiment.systems.training_flags import (
    build_training_flags,
    get_recipe_flags,
)

from ..experiment_fixtures import plan_steps, plan_training_steps, write_experiment

CORPUS = CorpusSize(50_000, 614_400)  # 400 batches of 1,536 subwords.


@pytest.mark.parametrize(
    ("user_flags", "expected_updates"),
    [
        ({}, 8000),
        ({"update-freq": 8}, 1000),
        ({"update-freq": 32}, 250),
        ({"max-tokens": 3072, "update-freq": 2}, 2000),
        ({"batch-size": 50, "update-freq": 4}, 5000),
    ],
)
@pytest.mark.parametrize("processes", [1, 2])
def test_batch_flags_keep_twenty_epochs(user_flags, expected_updates, processes):
    flags = build_training_flags(user_flags, None, processes, CORPUS, gpu=False)
    assert flags["max-update"] == flags["total-num-update"] == expected_updates
    assert flags["warmup-updates"] == min(300, expected_updates // 5)


@pytest.mark.parametrize(
    ("updates", "length_flags"), [(None, {}), (3000, {}), (None, {"max-epoch": 40})]
)
def test_update_freq_plans_like_a_larger_batch(updates, length_flags):
    accumulated = build_training_flags(
        {"update-freq": 4, **length_flags}, updates, 1, CORPUS, False
    )
    large_batch = build_training_flags(
        {"max-tokens": 6144, **length_flags}, updates, 1, CORPUS, False
    )
    del accumulated["update-freq"], large_batch["max-tokens"]
    assert accumulated == large_batch


def test_schedule_follows_max_epoch_when_it_ends_training_first():
    by_epochs = build_training_flags({"max-epoch": 2}, None, 1, CORPUS, gpu=False)
    both_limits = build_training_flags({"max-epoch": 2}, 90_000, 1, CORPUS, gpu=False)
    assert both_limits == by_epochs | {"max-update": 90_000}


def test_polynomial_decay_ends_with_training_unless_its_length_is_given():
    flags = build_training_flags({"lr-scheduler": "polynomial_decay"}, 500, 1, CORPUS, gpu=False)
    assert flags["total-num-update"] == 500
    assert (
        build_training_flags({"total-num-update": 700}, 500, 1, CORPUS, False)["total-num-update"]
        == 700
    )


def test_aliases_and_quoted_integers_give_the_same_steps(tmp_path):
    expected = plan_steps(write_experiment(tmp_path, "train: {batch-size: 8, update-freq: 2}"))
    path = write_experiment(tmp_path, "train: {max_sentences: '8', update-freq: '2'}")
    assert plan_steps(path) == expected


@pytest.mark.parametrize("device", TRAINING_DEFAULTS)
def test_each_default_applies_from_its_minimum_and_uses_muon(device):
    rows = TRAINING_DEFAULTS[device]
    assert rows[0].min_pairs == 0
    for row in rows:
        corpus = CorpusSize(row.min_pairs, 12 * row.min_pairs)
        flags = build_training_flags({}, None, 1, corpus, device == "gpu")
        assert flags["arch"] == row.architecture
        assert (get_recipe_flags(row.architecture) | flags)["optimizer"] == "muon"


def test_user_flags_override_the_table(monkeypatch):
    row = TrainingDefaults(1000, "reorder_small", 30, 6144, 0.25, {"label-smoothing": 0.2})
    monkeypatch.setitem(TRAINING_DEFAULTS, "gpu", [TrainingDefaults(0, "reorder_muon", 20), row])

    def get_values(user_flags):
        flags = build_training_flags(user_flags, None, 1, CORPUS, gpu=True)
        return list(map(flags.get, ("max-update", "max-tokens", "dropout", "label-smoothing")))

    assert get_values({}) == get_values({"arch": "reorder_small"}) == [3000, 6144, 0.25, 0.2]
    assert get_values({"max-tokens": 3072, "dropout": 0}) == [6000, 3072, 0, 0.2]
    assert get_values({"arch": "reorder_iwslt"}) == [3000, None, None, None]


def test_control_differs_from_recommended_only_in_its_alignments(tmp_path):
    path = write_experiment(tmp_path, "systems: [recommended, control]")
    recommended, control = (step.job.flags for step in plan_training_steps(path))
    assert control == recommended | {"diagonal-alignments": True}
    recommended, control = (step.job.record for step in plan_steps(path) if "Build" in step.title)
    assert control == recommended


def test_bidirectional_is_a_fraction_of_each_systems_updates(tmp_path):
    systems = "[baseline, {name: recommended, max_updates: 90}, {name: osm, bidirectional: 0}]"
    path = write_experiment(tmp_path, f"bidirectional: 0.3\nmax_updates: 500\nsystems: {systems}")
    updates = [step.job.flags.get("bidirectional-updates") for step in plan_training_steps(path)]
    assert updates == [150, 27, None, None]


def test_bleu_selects_checkpoints_of_translation_models_only(tmp_path):
    path = write_experiment(tmp_path, "checkpoint_metric: bleu\nsystems: [baseline, osm]")
    names = "best-checkpoint-metric", "maximize-best-checkpoint-metric", "oracle"
    assert [list(map(step.job.flags.get, names)) for step in plan_training_steps(path)] == [
        ["bleu", True, None],
        [None, None, None],
        ["bleu", True, True],
    ]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", "last"),
        ("checkpoint_metric: loss", "best"),
        ("checkpoint_metric: bleu", "best"),
        ("average_checkpoints: 2", "average"),
        ("train: {patience: 2}", "best"),
        ("train: {lr-scheduler: inverse_sqrt}", "best"),
        ("train: {total-num-update: 100000}", "best"),
        ("train: {lr-scheduler: inverse_sqrt}\ncheckpoint_metric: last", "last"),
    ],
)
def test_last_checkpoint_is_the_default_after_a_full_decay(tmp_path, keys, expected):
    path = write_experiment(tmp_path, f"{keys}\nsystems: [osm]")
    assert {
        step.job.flags["task"]: step.job.final_checkpoint for step in plan_training_steps(path)
    } == {
        "preordering": "checkpoint_best.pt",
        "reorder_translation": f"checkpoint_{expected}.pt",
    }
