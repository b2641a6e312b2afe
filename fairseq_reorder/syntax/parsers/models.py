"""Locate and install parser models. Run as a module to install `spacy` (default) or `bllip`."""

import importlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

from fairseq_reorder.errors import InputError, ReorderError

SPACY_MODEL = "en_core_web_sm"
BLLIP_MODEL = "bllip_wsj_no_aux"

_CONDA_CLIENTS = ("micromamba", "mamba", "conda")
_NLTK_DATA = Path(sys.prefix) / "nltk_data"
_PYTHON = shlex.quote(sys.executable)
_INSTALL_COMMAND = f"{_PYTHON} -m fairseq_reorder.syntax.parsers.models"


def find_spacy_model(model: str) -> str:
    """Return `model` if it is an installed package or a directory, or raise `InputError`."""
    if Path(model, "config.cfg").is_file() or (model.isidentifier() and find_spec(model)):
        return model
    if not model.isidentifier():
        raise InputError(f"{model} is not the directory of a spaCy model")
    command = _INSTALL_COMMAND if model == SPACY_MODEL else f"{_PYTHON} -m spacy download {model}"
    raise InputError(f"spaCy's model {model} is not installed. Run: {command}")


def find_bllip_model(directory: Path | None) -> Path:
    """Return the first-stage model's directory within `directory` or the default installation.

    Raises `InputError` if there is no model.
    """
    model = directory or _NLTK_DATA / "models" / BLLIP_MODEL
    for candidate in (model / "parser", model):
        if (candidate / "terms.txt").is_file():
            return candidate
    if directory:
        raise InputError(f"{directory} is not the directory of a BLLIP model")
    raise InputError(f"BLLIP's model is not installed. Run: {_INSTALL_COMMAND} bllip")


def install_model(parser: str) -> None:
    """Install the default model of `parser`, unless it is already installed.

    Downloads from conda-forge if a conda client is on PATH, and otherwise with spaCy's or NLTK's
    downloader. Raises `ReorderError` if the download fails.
    """
    if _is_installed(parser):
        return
    if parser == "spacy":
        package = f"spacy-model-{SPACY_MODEL}=3.8"
        directory_patterns = [f"{SPACY_MODEL}-*.dist-info", SPACY_MODEL]
        destination = Path(sysconfig.get_path("purelib"))
        download_arguments = ["spacy", "download", SPACY_MODEL]
    else:
        package, directory_patterns = "nltk_data", [BLLIP_MODEL]
        destination = _NLTK_DATA / "models"
        download_arguments = [
            "nltk.downloader",
            "--exit-on-error",
            "--dir",
            str(_NLTK_DATA),
            BLLIP_MODEL,
        ]
    if client := next(filter(None, map(shutil.which, _CONDA_CLIENTS)), None):
        _copy_from_conda_forge(client, package, directory_patterns, destination)
    else:
        subprocess.run([sys.executable, "-m", *download_arguments], stdin=subprocess.DEVNULL)
    if not _is_installed(parser):
        raise ReorderError(
            f"could not download the {parser} model. It is downloaded from conda-forge if "
            "micromamba, mamba or conda is on PATH, and otherwise from the upstream project."
        )


def _is_installed(parser: str) -> bool:
    importlib.invalidate_caches()
    try:
        find_spacy_model(SPACY_MODEL) if parser == "spacy" else find_bllip_model(None)
    except InputError:
        return False
    return True


def _copy_from_conda_forge(
    client: str, package: str, directory_patterns: list[str], destination: Path
) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    # Download to the destination's file system, so that each directory is renamed atomically.
    with tempfile.TemporaryDirectory(prefix=".download-", dir=destination) as temporary_directory:
        prefix, package_cache = (
            Path(temporary_directory, "environment"),
            Path(temporary_directory, "packages"),
        )
        options = ["--yes", "--quiet", "--no-deps", "--override-channels", "-c", "conda-forge"]
        # conda cannot link a noarch package into an environment without Python.
        options.append("--download-only")
        process = subprocess.run(
            [client, "create", *options, "--prefix", prefix, package],
            env=os.environ | {"CONDA_PKGS_DIRS": str(package_cache)},
        )
        if process.returncode:
            return
        # The layout of the package cache depends on the client.
        for pattern in directory_patterns:
            # conda-forge's spaCy models also have a license directory with the model's name.
            paths = package_cache.rglob(f"{pattern}/")
            directory = next((path for path in paths if path.parent.name != "licenses"), None)
            if directory and not (destination / directory.name).exists():
                directory.rename(destination / directory.name)


if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["spacy"], ["bllip"]):
        sys.exit(f"usage: {_INSTALL_COMMAND} [spacy|bllip]")
    try:
        install_model(sys.argv[1] if sys.argv[1:] else "spacy")
    except (ReorderError, OSError) as error:
        sys.exit(f"error: {error}")
