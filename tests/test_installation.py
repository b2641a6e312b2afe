import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("file_name", ["Makefile", "docs/install.md"])
def test_fairseq_is_built_without_cuda_home(tmp_path, file_name):
    command = re.search(r".*install --no-build-isolation.*", (ROOT / file_name).read_text())[0]
    (tmp_path / "pip").write_text('#!/bin/sh\necho "${CUDA_HOME-unset}"\n')
    (tmp_path / "pip").chmod(0o755)
    environment = {"CUDA_HOME": "/usr/local/cuda", "PATH": f"{tmp_path}:{os.defpath}"}
    command = command.replace("$(PIP)", "pip").replace("$(FAIRSEQ)", "fairseq-fixed")
    assert subprocess.check_output(command, shell=True, env=environment, text=True) == "unset\n"


@pytest.mark.parametrize("pip_options", [[], ["--editable"]], ids=["wheel", "editable"])
def test_python_startup_is_independent_of_the_checkout(tmp_path, pip_options):
    checkout, prefix = tmp_path / "checkout", tmp_path / "environment"
    (checkout / "fairseq_reorder" / "plugins").mkdir(parents=True)
    plugin_files = ["__init__.py", "import_hook.py", "fairseq-reorder.pth"]
    package_files = ["__init__.py", *(f"plugins/{name}" for name in plugin_files)]
    for name in ["pyproject.toml", "setup.py", "README.md"]:
        shutil.copy(ROOT / name, checkout)
    for name in package_files:
        shutil.copy(ROOT / "fairseq_reorder" / name, checkout / "fairseq_reorder" / name)
    venv.create(prefix)
    # Without --ignore-installed, pip would uninstall the package from the current environment.
    options = ["--ignore-installed", "--no-deps", "--no-index", "--no-build-isolation"]
    pip_install = [sys.executable, "-m", "pip", "install", "--quiet", "--prefix", prefix]
    subprocess.run([*pip_install, *options, *pip_options, checkout], check=True)
    moved_checkout = checkout.rename(tmp_path / "moved")

    program = """
import sys
print(*(name for name in sys.modules if name.lstrip("_").startswith("fairseq")))
print(sys.meta_path[0].__module__)
import fairseq_reorder
print(*fairseq_reorder.__path__)
"""
    result = subprocess.run(
        [prefix / "bin" / "python", "-E", "-c", program],
        cwd=moved_checkout,
        capture_output=True,
        text=True,
    )
    assert result.stderr == ""
    hook_name = "_fairseq_reorder_import_hook"
    package_path = str(moved_checkout / "fairseq_reorder")
    assert result.stdout.splitlines() == [hook_name, hook_name, package_path]


def test_kernels_use_the_cache_fallback():
    paths = (ROOT / "fairseq_reorder").rglob("*.py")
    pattern = re.compile(r"[@ ]njit\(.*cache=True")
    assert [path.name for path in paths if pattern.search(path.read_text())] == []
