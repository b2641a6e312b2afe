"""Edge-case input, malformed checkpoints and a full disk, through the fairseq commands."""

import gzip
import lzma
import os
import resource
import shutil

import pytest
import torch

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint

TASK_FLAGS = ("--task", "reorder_translation")
TEXT = "the fox sees the owl .\n\nthe <unk> </s> <pad> fox@@ ||| <gap> &amp; [4] .\n"


@pytest.fixture
def run_interactive(synthetic_corpus, run_fairseq, tmp_path):
    def translate_bytes(data, name="it's $in"):
        (tmp_path / name).write_bytes(data)
        flags = (
            "--path",
            synthetic_corpus.baseline(),
            "--input",
            tmp_path / name,
            "--buffer-size",
            9,
        )
        return run_fairseq("interactive", synthetic_corpus.data, *TASK_FLAGS, *flags, "--beam", 1)

    return translate_bytes


@pytest.fixture(autouse=True)
def patch_reader():
    """Patch fairseq-interactive, which may be imported after the plugins in a test process."""
    import fairseq_cli.interactive  # noqa: F401

    from fairseq_reorder.plugins.patches.commands import patch_interactive_reader

    patch_interactive_reader()


def test_compression_bom_and_whitespace_do_not_change_output(run_interactive):
    expected = run_interactive(TEXT.encode())
    assert expected.get_lines("S") == TEXT.replace("<gap>", "<gap>\\").splitlines()
    unicode_spaced_text = TEXT
    for space in "\r\u2028\x85\f\t\xa0\u3000":
        unicode_spaced_text = unicode_spaced_text.replace(" ", space, 1)
    for name, data in [
        ("in.gz", gzip.compress(TEXT[:-1].replace("\n", "\r\n").encode("utf-8-sig"))),
        ("in.xz", lzma.compress(unicode_spaced_text.encode())),
    ]:
        log = run_interactive(data, name)
        assert (log.get_lines("S"), log.get_lines("D")) == (
            expected.get_lines("S"),
            expected.get_lines("D"),
        )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\nH\xe4us\n", "line 2: not UTF-8"),
        (b"a\n" + b"fox " * 2_500_000, "line 2: longer than the limit"),
        (b"fox " * 1100, "1101 subwords, and the model's limit is 1024"),
        ("私は学生です。".encode(), "without spaces"),
    ],
    ids=["latin-1", "10 MB", "1100 tokens", "unsegmented"],
)
def test_invalid_input_is_rejected(run_interactive, data, message):
    with pytest.raises(ReorderError, match=message):
        run_interactive(data)


class CodeExecutionPayload:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("command", ["generate", "interactive", "validate"])
def test_malformed_checkpoint_is_rejected_without_executing_code(
    synthetic_corpus, run_fairseq, tmp_path, command
):
    state, path = read_checkpoint(str(synthetic_corpus.baseline())), tmp_path / "malformed.pt"
    newer_task_state = {"fairseq_reorder": state["task_state"]["fairseq_reorder"] | {"version": 99}}
    for write, message in [
        (
            lambda: torch.save(state | {"more": CodeExecutionPayload(tmp_path / "ran")}, path),
            "not a fairseq",
        ),
        (
            lambda: path.write_bytes(synthetic_corpus.baseline().read_bytes()[:9000]),
            "malformed.pt .* is corrupt",
        ),
        (lambda: torch.save(state["model"], path), "not a fairseq"),
        (lambda: torch.save(state | {"task_state": newer_task_state}, path), "Upgrade"),
    ]:
        write()
        with pytest.raises(ReorderError, match=message):
            run_fairseq(
                command, synthetic_corpus.data, *TASK_FLAGS, "--path", path, "--batch-size", 1
            )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("interactive", [], "fairseq-interactive requires --path"),
        ("generate", ["--path", "absent.pt"], "Model file not found: absent.pt"),
        ("validate", ["--path", "absent.pt"], "Must specify batch size"),
    ],
)
def test_invalid_flag_is_reported_without_traceback(
    synthetic_corpus, run_fairseq_subprocess, command, flags, message
):
    assert (
        f"error: {message}"
        in run_fairseq_subprocess(
            command, synthetic_corpus.data, *TASK_FLAGS, *flags, fails=True
        ).stderr
    )


def test_full_disk_preserves_previous_checkpoint_and_training_resumes(
    synthetic_corpus, run_fairseq, tmp_path
):
    last_checkpoint = shutil.copyfile(synthetic_corpus.baseline(), tmp_path / "checkpoint_last.pt")
    flags = (
        *TASK_FLAGS,
        *synthetic_corpus.tiny_model_flags,
        "--max-update",
        32,
        "--save-dir",
        tmp_path,
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (last_checkpoint.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"File too large.*checkpoint"):
            run_fairseq("train", synthetic_corpus.data, *flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [last_checkpoint]
    assert last_checkpoint.read_bytes() == synthetic_corpus.baseline().read_bytes()
    run_fairseq("train", synthetic_corpus.data, *flags)
    assert read_checkpoint(str(last_checkpoint))["optimizer_history"][-1]["num_updates"] == 32


@pytest.mark.parametrize("command", ["train", "generate", "interactive"])
def test_dataset_with_missing_file_is_rejected(synthetic_corpus, run_fairseq, tmp_path, command):
    data = shutil.copytree(synthetic_corpus.data, tmp_path / "data")
    (data / "valid.en-xx.xx.bin").unlink()
    flags = (
        synthetic_corpus.tiny_model_flags
        if command == "train"
        else ["--path", synthetic_corpus.baseline()]
    )
    with pytest.raises(ReorderError, match="is incomplete"):
        run_fairseq(
            command, data, *TASK_FLAGS, *flags, *["--save-dir", tmp_path] * (command == "train")
        )
