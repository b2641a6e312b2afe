"""The checkpoint that training starts from, and the devices that it runs on."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from flag_cases import TRANSLATION
from flag_fixtures import SHALLOW, USER_DIRECTORY, load_weights

from fairseq_reorder.errors import InputError

TRAINING = f"{TRANSLATION} {SHALLOW}"
STARTING_FLAGS = ["--finetune-from-model", "--restore-file", "--continue-once"]


def get_update_count(checkpoint):
    return torch.load(checkpoint)["optimizer_history"][-1]["num_updates"]


@pytest.fixture(scope="module")
def permuted_data(workspace):
    """A dataset whose dictionary has the same size, with other symbols."""
    corpus = workspace.copy_corpus(lambda text: text.replace(".", "!"))
    data = workspace.prepare_dataset("permuted", corpus)
    sizes = [
        len((path / "dict.en.txt").read_text().splitlines()) for path in (data, workspace.data)
    ]
    assert sizes[0] == sizes[1]
    return data


@pytest.mark.parametrize("flag", STARTING_FLAGS)
def test_checkpoint_with_another_dictionary_is_rejected(workspace, permuted_data, flag):
    with pytest.raises(InputError, match="dictionary or subwords differ"):
        workspace.train(f"{TRAINING} {flag} {{baseline}}", permuted_data)


def test_upstream_checkpoint_needs_the_same_dictionary(workspace, permuted_data):
    flags = f"{TRAINING} --finetune-from-model {workspace.train(f'--task translation {SHALLOW}')}"
    assert get_update_count(workspace.train(flags)) == 3
    with pytest.raises(InputError, match="is missing or differs"):
        workspace.train(flags, permuted_data)


def test_fine_tuning_starts_from_the_given_weights(workspace):
    checkpoint = workspace.train(f"{TRAINING} --stream osm --finetune-from-model {{baseline}}")
    expected = load_weights(workspace["baseline"])
    torch.testing.assert_close(load_weights(checkpoint), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("flag", STARTING_FLAGS)
def test_missing_checkpoint_is_rejected(workspace, flag):
    with pytest.raises(InputError, match=f"{flag}: cannot read absent.pt"):
        workspace.train(f"{TRAINING} {flag} absent.pt")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stream osm", "use --finetune-from-model"),
        ("--optimizer muon", "Optimizer does not match"),
        ("--encoder-layers 3", "architectures match"),
    ],
)
def test_restoring_another_model_is_rejected(workspace, flags, message):
    with pytest.raises(InputError, match=message):
        workspace.train(f"{TRAINING} --restore-file {{baseline}} {flags}")


@pytest.mark.parametrize(
    ("flags", "update_count"),
    [
        ("--continue-once {baseline} --max-update 42", 42),
        ("--restore-file {baseline} --max-update 42 --optimizer-overrides {{'eps':0.1}}", 42),
        (
            "--restore-file {baseline} --stream osm --reset-optimizer --reset-lr-scheduler "
            "--reset-meters --reset-dataloader",
            3,
        ),
    ],
)
def test_training_starts_from_a_checkpoint(workspace, flags, update_count):
    assert get_update_count(workspace.train(f"{TRAINING} {flags}")) == update_count


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--no-save", []),
        ("--no-last-checkpoints --checkpoint-suffix=-a", ["checkpoint_best-a.pt"]),
    ],
)
def test_saving_flags_select_the_files(workspace, flags, expected):
    assert [
        path.name for path in workspace.train(f"{TRAINING} {flags}").parent.iterdir()
    ] == expected


def test_bleu_is_maximized_without_a_further_flag(workspace):
    flags = '--eval-bleu --eval-bleu-args {{"max_len_b":3}} --best-checkpoint-metric bleu'
    cfg = torch.load(workspace.train(f"{TRAINING} {flags}"))["cfg"]
    assert cfg["checkpoint"]["maximize_best_checkpoint_metric"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="requires a machine without a GPU")
class TestWithoutGpu:
    def test_gpu_that_torch_cannot_use_stops_training(self, workspace, monkeypatch, tmp_path):
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA H100 (UUID: GPU-1)'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        with pytest.raises(InputError, match=r"(?s)nvidia-smi lists a GPU.*pass --cpu"):
            workspace.train(TRAINING)
        assert workspace.train(f"{TRAINING} --cpu").exists()
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert workspace.train(TRAINING).exists()

    @pytest.mark.parametrize(
        ("flags", "message"),
        [("--distributed-world-size 2", "exceeds the number of devices"), ("--profile", "GPU")],
    )
    def test_flag_that_needs_gpus_is_rejected(self, workspace, flags, message):
        with pytest.raises(InputError, match=message):
            workspace.train(f"{TRAINING} {flags}")


def test_two_processes_resume_without_torchrun(workspace, tmp_path):
    last_checkpoint = shutil.copyfile(workspace["baseline"], tmp_path / "checkpoint_last.pt")
    command = [Path(sys.executable).with_name("fairseq-train"), workspace.data, *TRAINING.split()]
    command += ["--user-dir", USER_DIRECTORY, "--save-dir", tmp_path, "--max-update=42", "--cpu"]
    command += ["--distributed-world-size=2", f"--distributed-init-method=file://{tmp_path}/store"]
    command += ["--reset-dataloader", "--num-workers=0"]  # The checkpoint is of one process.
    processes = [subprocess.Popen([*command, f"--distributed-rank={rank}"]) for rank in (0, 1)]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert get_update_count(last_checkpoint) == 42
