"""Tests of checkpoint averaging and of the progress message of a training job."""

import json

import pytest
import torch

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.models.export import average_checkpoints
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint, write_checkpoint
from fairseq_reorder.workflow.experiment.jobs.training import TrainWithFairseq
from fairseq_reorder.workflow.experiment.steps import ATTEMPT_SEPARATOR, LOG_FILE


def write_weights(path, update, size=2):
    weight = torch.full([size], float(update))
    state = {
        "model": {"weight": weight, "tied": weight.detach(), "count": torch.tensor(update)},
        "optimizer_history": [{"num_updates": update}],
        "extra_state": {"previous_training_time": 1},
    }
    write_checkpoint(state, path)
    return path


@pytest.mark.parametrize(("count", "expected"), [(2, 95), (3, 90), (9, 70)])
def test_job_averages_the_last_checkpoints_once(tmp_path, count, expected):
    for update in (10, 80, 90, 100):
        write_weights(tmp_path / f"checkpoint_1_{update}.pt", update)
    write_weights(tmp_path / "checkpoint_last.pt", 100)
    job = TrainWithFairseq(data="", flags={"max-update": 100}, processes=1, average_count=count)
    for _ in range(2):  # A repeated attempt no longer has the interval checkpoints.
        job.run(tmp_path, 1)
        model = read_checkpoint(str(tmp_path / job.final_checkpoint))["model"]
        assert (model["weight"].tolist(), model["count"].item()) == ([expected] * 2, 100)
        assert model["weight"].data_ptr() == model["tied"].data_ptr()
        assert not list(tmp_path.glob("checkpoint_1_*"))


def test_checkpoints_of_different_shapes_are_rejected(tmp_path):
    paths = [write_weights(tmp_path / f"{size}.pt", 1, size) for size in (2, 3)]
    with pytest.raises(InputError, match="the parameters differ"):
        average_checkpoints(paths, tmp_path / "average.pt")


def test_progress_has_validation_loss_and_time_left(tmp_path):
    def format_line(tag, **statistics):
        return f"INFO | {tag} | {json.dumps(statistics)}\n"

    (tmp_path / LOG_FILE).write_text(
        format_line("train_inner", num_updates="50", wall="900", ppl="90")
        + f"{ATTEMPT_SEPARATOR}\n"
        + format_line("train_inner", num_updates="100", wall="10", ppl="40")
        + format_line("valid", valid_num_updates="100", valid_loss="5.41")
        + format_line("train_inner", num_updates="150", wall="35", ppl="31.2")
    )
    job = TrainWithFairseq(data="", flags={"max-update": 1000}, processes=1)
    expected = "update 150 of 1000, perplexity 31.2, validation loss 5.41, 0:07:05 left"
    assert job.read_progress(tmp_path) == expected
