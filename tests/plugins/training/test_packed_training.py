"""Trains on packed batches through fairseq-train, on each available device."""

import subprocess
import sys

import pytest
import torch

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.plugins.user_dir_path import USER_DIR

PACKED = (
    "--task reorder_translation --training-backend packed --optimizer muon --dropout 0.1 "
    "--guide-attention 0.2 --guide-order 0.1 --guide-words 0.3"
)
SGD_STEPS = (
    "--dropout 0 --max-update 3 --optimizer sgd --precision float32 --lr 1 --warmup-updates 1"
)
DEVICE_FLAGS = ["--cpu", pytest.param("--cuda-graphs", marks=pytest.mark.gpu, id="cuda")]


def read_weights(directory):
    return torch.load(directory / "checkpoint_last.pt", weights_only=True)["model"]


@pytest.mark.parametrize("device_flags", DEVICE_FLAGS)
def test_resumed_training_equals_uninterrupted_training(
    synthetic_corpus, run_fairseq, tmp_path, device_flags
):
    flags = f"{PACKED} {device_flags} --train-subset valid --max-tokens 128 --update-freq 2"
    flags += " --consistency-weight 1 --token-cutoff 0.05 --bidirectional-updates 3"
    for directory, updates in (("whole", 7), ("resumed", 4), ("resumed", 7)):
        limits = "--max-update", updates, "--save-dir", tmp_path / directory
        run_fairseq(
            "train",
            synthetic_corpus.data,
            *synthetic_corpus.tiny_model_flags,
            *flags.split(),
            *limits,
        )
    expected = read_weights(tmp_path / "whole")
    torch.testing.assert_close(read_weights(tmp_path / "resumed"), expected, atol=1e-4, rtol=0)


def test_two_processes_equal_one_with_gradient_accumulation(
    synthetic_corpus, run_fairseq, tmp_path
):
    flags = [*synthetic_corpus.tiny_model_flags, *PACKED.split(), *SGD_STEPS.split(), "--cpu"]
    run_fairseq(
        "train", synthetic_corpus.data, *flags, "--update-freq", 2, "--save-dir", tmp_path / "one"
    )
    launcher = "torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    command = [sys.executable, "-m", *launcher.split(), "-m", "fairseq_reorder.plugins.train"]
    command += [synthetic_corpus.data, "--user-dir", USER_DIR]
    subprocess.run([*command, *flags, "--save-dir", tmp_path / "two"], check=True)
    expected = read_weights(tmp_path / "one")
    torch.testing.assert_close(read_weights(tmp_path / "two"), expected, atol=1e-3, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bfloat16", "float16", "float32"])
def test_gpu_training_learns_the_task(synthetic_corpus, run_fairseq, tmp_path, precision):
    flags = f"{PACKED} --cuda-graphs --precision {precision} --max-update 600 --save-dir {tmp_path}"
    run_fairseq("train", synthetic_corpus.data, *synthetic_corpus.tiny_model_flags, *flags.split())
    flags = "--task", "reorder_translation", "--path", tmp_path / "checkpoint_last.pt", "--fp16"
    lines = zip(
        run_fairseq("generate", synthetic_corpus.data, *flags).get_lines("H"),
        synthetic_corpus.read_lines("test.xx"),
        strict=True,
    )
    assert sum(hypothesis == reference for hypothesis, reference in lines) >= 45


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--training-backend packed --batch-size 8", "without --batch-size"),
        ("--training-backend padded --decoder-layerdrop 0.1", "standard Transformer"),
        ("--consistency-weight 1 --criterion cross_entropy", "--consistency-weight requires"),
        ("--token-cutoff 0.1", "positive --consistency-weight"),
        ("--bidirectional-updates 5 --stream osm", "--stream baseline"),
        ("--precision float16 --cpu", "requires a GPU"),
        ("--cuda-graphs --cpu", "requires a GPU"),
        ("--precision half", "must be one of"),
        ("--diagonal-alignments", "--guide-"),
    ],
)
def test_unsupported_combinations_are_rejected(
    synthetic_corpus, run_fairseq, tmp_path, flags, message
):
    flags = f"--task reorder_translation {flags} --max-update 1 --save-dir {tmp_path}"
    with pytest.raises(ReorderError, match=message):
        run_fairseq(
            "train", synthetic_corpus.data, *synthetic_corpus.tiny_model_flags, *flags.split()
        )


@pytest.mark.gpu
def test_two_processes_on_a_gpu_equal_one_with_gradient_accumulation(
    synthetic_corpus, run_fairseq, tmp_path
):
    """Both ranks share one device, so they communicate through gloo."""
    flags = [*synthetic_corpus.tiny_model_flags, *PACKED.split(), *SGD_STEPS.split()]
    run_fairseq(
        "train", synthetic_corpus.data, *flags, "--update-freq", 2, "--save-dir", tmp_path / "one"
    )
    command = [sys.executable, "-m", "fairseq_reorder.plugins.train", synthetic_corpus.data, *flags]
    command += ["--user-dir", USER_DIR, "--save-dir", tmp_path / "two", "--distributed-no-spawn"]
    command += ["--distributed-world-size=2", "--distributed-backend=gloo"]
    command += [f"--distributed-init-method=file://{tmp_path}/store"]
    ranks = [subprocess.Popen([*command, f"--distributed-rank={rank}"]) for rank in (0, 1)]
    try:
        assert [process.wait(200) for process in ranks] == [0, 0]
    finally:
        for process in ranks:
            process.kill()
    expected = read_weights(tmp_path / "one")
    torch.testing.assert_close(read_weights(tmp_path / "two"), expected, atol=1e-3, rtol=0)
