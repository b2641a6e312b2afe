"""A small dataset and its models, and fairseq's commands in this process, for the flag tests."""

import importlib
import io
import shutil
import sys
from contextlib import redirect_stdout
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import torch
from flag_cases import LSTM, PREORDERING, TRANSFORMER, TRANSLATION
from grammar import write_corpus

from fairseq_reorder.data.settings import Settings
from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.workflow.prepare.pipeline import prepare

SPLITS = ("train", "valid", "test")
USER_DIRECTORY = Path(__file__).resolve().parents[2] / "user_dir"
SHALLOW = f"{TRANSFORMER} --encoder-layers 1 --decoder-layers 1"
BRIEF_TRAINING = f"{SHALLOW} --lr 0.03 --warmup-updates 5 --max-update 40"
MODEL_FLAGS = {
    "baseline": f"{TRANSLATION} {BRIEF_TRAINING}",
    "lstm": f"{TRANSLATION} {LSTM} --optimizer adam --lr 0.03 --max-update 20",
    "stage1": f"{PREORDERING} --stream osm {BRIEF_TRAINING}",
    "stage2": f"{TRANSLATION} --stream osm {BRIEF_TRAINING}",
    "pairs": f"{PREORDERING} --arch reorder_pairs",
}


def run_in_process(command, data, *flags):
    """Run a fairseq command without the startup cost of a process, and return its output."""
    module = importlib.import_module(f"fairseq_cli.{command}")
    arguments = [command, data, "--user-dir", USER_DIRECTORY, "--num-workers", 0, *flags]
    with (
        patch.object(sys, "argv", list(map(str, arguments))),
        redirect_stdout(io.StringIO()) as output,
    ):
        try:
            module.cli_main()
        finally:
            if command == "train":  # fairseq keeps the best score on these functions.
                vars(module.checkpoint_utils.save_checkpoint).clear()
                vars(module.should_stop_early).clear()
    return output.getvalue()


class Workspace:
    """Command lines name its files as `{baseline}`, `{embeddings}` and so on."""

    def __init__(self, root):
        self.root = root
        write_corpus(root, {"train": 400, "valid": 8, "test": 12})
        self.data = self.prepare_dataset("data")
        self.train_once = cache(self.train)

    def prepare_dataset(self, name, corpus=None, **overrides):
        corpus = corpus or self.root
        defaults = {"target": "xx", "tokenized": True, "align_suffix": "align", "merges": 60}
        settings = Settings(source="en", **defaults | overrides)
        prepare(settings, self.root / name, *(corpus / split for split in SPLITS))
        return self.root / name

    def copy_corpus(self, transform=str):
        """Return a new directory with the corpus, each file's text passed through `transform`."""
        directory = self["output"]
        for split, suffix in product(SPLITS, ("en", "xx", "align")):
            name = f"{split}.{suffix}"
            (directory / name).write_text(transform((self.root / name).read_text()))
        return directory

    def __getitem__(self, name):
        if name in MODEL_FLAGS:
            return self.train_once(MODEL_FLAGS[name])
        if name == "embeddings":
            (self.root / name).write_text("1 16\n." + " 0.5" * 16 + "\n")
            return self.root / name
        if name == "language_model":
            return self.train_language_model()
        assert name == "output"
        return Path(mkdtemp(dir=self.root))

    def run(self, command, flags, data=None):
        """Run a fairseq command, and return its standard output."""
        arguments = [argument.format_map(self) for argument in flags.split()]
        return run_in_process(command, data or self.data, *arguments)

    def train(self, flags, data=None):
        """Train for three updates, unless `flags` sets more, and return the last checkpoint."""
        directory = self["output"]
        defaults = f"--max-update 3 --max-tokens 200 --no-epoch-checkpoints --save-dir {directory}"
        self.run("train", f"{defaults} {flags}", data)
        return directory / "checkpoint_last.pt"

    def train_language_model(self):
        directory = self["output"]
        shutil.copy(self.data / "dict.xx.txt", directory / "dict.txt")
        shutil.copy(self.data / "dict.xx.txt", self.data / "dict.txt")
        for suffix in ("bin", "idx"):
            shutil.copy(self.data / f"valid.en-xx.xx.{suffix}", directory / f"train.{suffix}")
        flags = (
            "--task language_modeling --arch transformer_lm --decoder-layers 1 --optimizer sgd "
            "--decoder-embed-dim 16 --decoder-ffn-embed-dim 16 --tokens-per-sample 50 "
            "--disable-validation --required-batch-size-multiple 1"
        )
        return self.train(flags, directory)

    def translate(self, flags, lines, data=None):
        """Run fairseq-interactive on `lines`."""
        path = self["output"] / "input"
        path.write_text("".join(f"{line}\n" for line in lines))
        return self.run("interactive", f"--input {path} --buffer-size 99 {flags}", data)


def load_weights(checkpoint):
    return torch.cat([tensor.flatten() for tensor in torch.load(checkpoint)["model"].values()])


def get_lines(output, kind):
    """Return the last column of the `kind` lines, such as "H", in the order of the input."""
    rows = [line[2:].split("\t") for line in output.split("\n") if line.startswith(f"{kind}-")]
    return [row[-1] for row in sorted(rows, key=lambda row: int(row[0]))]
