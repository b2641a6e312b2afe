import gc
import os
import shlex
import sys
import tarfile
from functools import cache
from pathlib import Path

import pytest
import torch
from command_table import COMMANDS, build_corpus
from typer.main import get_command

from fairseq_reorder.cli.main import build_app

TESTS_DIRECTORY = Path(__file__).parents[1]
APPLICATION = get_command(build_app())


class Workspace:
    """A directory of input files in which the commands of the table run."""

    def __init__(self, directory, models):
        self.directory, self.out = directory, directory / "out"
        self.paths = models | {"out": self.out, "prefix": directory / "it's"}
        directory.mkdir()

    def write(self, files, encode=lambda text: text.encode(), suffix=""):
        """Write the lines in `files`, by corpus file name, and return this workspace."""
        for name, lines in files.items():
            self.paths[name] = self.directory / f"it's.{name}{suffix}"
            self.paths[name].write_bytes(encode("".join(f"{line}\n" for line in lines)))
        return self

    def build_arguments(self, name, **paths):
        """Return the arguments of the command `name`, with `paths` overriding its placeholders."""
        line = COMMANDS[name].line if name in COMMANDS else name
        return [word.format_map(self.paths | paths) for word in shlex.split(line)]

    def run(self, name, stdin=os.devnull, **paths):
        """Run the command `name` in this process, to save startup time, and return its output."""
        thresholds, threads = gc.get_threshold(), torch.get_num_threads()
        with pytest.MonkeyPatch.context() as patch, open(stdin) as file:
            patch.setattr(sys, "stdin", file)
            try:
                APPLICATION.main(self.build_arguments(name, **paths), standalone_mode=False)
            finally:  # Commands change process-wide settings.
                gc.set_threshold(*thresholds)
                gc.unfreeze()
                torch.set_num_threads(threads)
                if not sys.modules.get("scipy.linalg.cython_blas", True):
                    del sys.modules["scipy.linalg.cython_blas"]
        return self.read_output()

    def read_output(self):
        """Return the concatenated output files, with input paths removed."""
        files = sorted([*self.directory.glob("out*"), *self.out.rglob("*")])
        data = b"".join(p.read_bytes() for p in files if p.is_file() and p.name != "manifest.json")
        for path in sorted(map(str, self.paths.values()), key=len, reverse=True):
            data = data.replace(path.encode(), b"")
        return data


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Train or extract one small model of each type, and return their paths."""
    directory = tmp_path_factory.mktemp("models")
    paths = {
        name: directory / name for name in ("aligner", "preorderer", "lm", "weights", "system")
    }
    with tarfile.open(TESTS_DIRECTORY / "workflow/stored/system-1.tar.xz") as archive:
        archive.extractall(paths["system"], filter="data")
    metadata_path = paths["system"] / "system.json"  # Beam size 1 is faster on long lines.
    metadata_path.write_text(metadata_path.read_text().replace('beam": 5', 'beam": 1'))
    workspace = Workspace(directory / "corpus", paths).write(build_corpus())
    workspace.run("align {en} {xx} --save-model {aligner} -o {out}")
    workspace.run("preorder train", out=paths["preorderer"])
    workspace.run("lm train", out=paths["lm"])
    workspace.run(
        "lm rescore {en} {nbest} --model {lm} --aligner {aligner} --valid {en} {nbest} {xx} "
        "--save-weights {weights} -o {out}"
    )
    return paths


@pytest.fixture
def workspace(tmp_path, models):
    return Workspace(tmp_path / 'a $HOME "here"', models)


@pytest.fixture(scope="session")
def expected_output(tmp_path_factory, models):
    """Return a function that gives a command's output for the unmodified corpus."""

    @cache
    def compute_output(name):
        workspace = Workspace(tmp_path_factory.mktemp("clean") / "x", models)
        output = workspace.write(build_corpus()).run(name)
        assert output
        return output

    return compute_output
