"""A synthetic corpus, and models that the fairseq commands train on it once per test run."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from grammar import write_corpus

USER_DIR = Path(__file__).resolve().parents[2] / "user_dir"
TINY_MODEL_FLAGS = (
    "--arch reorder_small --encoder-embed-dim 64 --decoder-embed-dim 64 --dropout 0 "
    "--encoder-ffn-embed-dim 128 --decoder-ffn-embed-dim 128 --lr 0.007 --warmup-updates 60 "
    "--max-tokens 500 --num-workers 0 --no-epoch-checkpoints --validate-interval 100"
)
CONVERGED_UPDATE_COUNT = 260
CONVERGENCE_FLAGS = (
    "--optimizer muon --lr 0.015 --warmup-updates 30 --lr-scheduler polynomial_decay"
)


class CommandOutput:
    """The captured output of a fairseq command."""

    def __init__(self, stdout, stderr=""):
        self.stdout, self.stderr = stdout, stderr

    def get_lines(self, kind):
        """Return the last column of the `kind` lines, such as "H", in the order of the input."""
        rows = [
            row[2:].split("\t") for row in self.stdout.split("\n") if row.startswith(f"{kind}-")
        ]
        return [row[-1] for row in sorted(rows, key=lambda row: int(row[0]))]


@pytest.fixture(scope="session")
def run_fairseq_subprocess():
    """Return a function that runs a fairseq command in a subprocess."""

    def run_command(command, data, *flags, stdin="", fails=False, user_dir=USER_DIR):
        program = Path(sys.executable).with_name(f"fairseq-{command}")
        process = subprocess.run(
            [program, *map(str, [data, "--user-dir", user_dir, *flags])],
            input=stdin.encode(),
            capture_output=True,
        )
        log = CommandOutput(process.stdout.decode(), process.stderr.decode())
        assert (process.returncode != 0) == fails, log.stderr
        assert "Traceback" not in log.stderr
        return log

    return run_command


@pytest.fixture(scope="session")
def run_fairseq():
    """Return a function that runs a fairseq command in this process, without startup cost."""
    from flag_fixtures import run_in_process

    return lambda *arguments: CommandOutput(run_in_process(*arguments))


@pytest.fixture(scope="session")
def synthetic_corpus(tmp_path_factory, run_fairseq):
    """Return the prepared synthetic dataset, and functions that train cached models on it."""
    from fairseq_reorder.data.settings import Settings
    from fairseq_reorder.workflow.prepare.pipeline import prepare

    root = tmp_path_factory.mktemp("toy $corpus")
    write_corpus(root, {"train": 4000, "valid": 40, "test": 60})
    for split in ("train", "valid", "test"):
        sentences = (root / f"{split}.en").read_text().splitlines()
        orders = (" ".join(map(str, range(len(line.split()))[::-1])) + "\n" for line in sentences)
        (root / f"{split}.backwards").write_text("".join(orders))

    def prepare_dataset(name, test=root / "test", **overrides):
        settings = {"tokenized": True, "align_suffix": "align", "orders": {"mine": "backwards"}}
        settings = Settings(source="en", target="xx", **settings | overrides)
        prepare(settings, root / name, root / "train", root / "valid", test)
        return root / name

    data = prepare_dataset("data")

    @cache
    def train_model(flags, updates=CONVERGED_UPDATE_COUNT):
        save_directory = tmp_path_factory.mktemp("model")
        run_fairseq(
            "train",
            data,
            *TINY_MODEL_FLAGS.split(),
            *flags.split(),
            "--max-update",
            updates,
            "--save-dir",
            save_directory,
        )
        return save_directory / "checkpoint_last.pt"

    return SimpleNamespace(
        root=root,
        data=data,
        tiny_model_flags=TINY_MODEL_FLAGS.split(),
        prepare_dataset=prepare_dataset,
        train_model=train_model,
        stage1=lambda: train_model(f"{CONVERGENCE_FLAGS} --task preordering --stream osm"),
        stage2=lambda: train_model(f"{CONVERGENCE_FLAGS} --task reorder_translation --stream osm"),
        baseline=lambda: train_model("--task reorder_translation", 30),
        ordered=lambda: train_model(
            f"{CONVERGENCE_FLAGS} --task reorder_translation --stream lexreo --order gold"
        ),
        read_lines=lambda name: (data / "text" / name).read_text().splitlines(),
    )


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """Return the small dataset and cached models of the flag tests."""
    from flag_fixtures import Workspace

    return Workspace(tmp_path_factory.mktemp("flags"))


@pytest.fixture(scope="session")
def upstream_corpus(tmp_path_factory):
    """Return a directory with text, and its fairseq-preprocess output in `original` and `bin`."""
    from upstream_fixtures import build_sentencepiece_corpus

    return build_sentencepiece_corpus(tmp_path_factory.mktemp("upstream"))
