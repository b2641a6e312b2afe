"""Installs the startup hook. All other packaging metadata is in `pyproject.toml`."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithStartupFile(build_py):
    """Copies the import hook into site-packages, which `pyproject.toml` cannot express."""

    def run(self) -> None:
        """Build the package, then add the `.pth` file and the hook module."""
        super().run()
        install_directory = self.get_finalized_command("install").install_lib
        wheel_root = install_directory if self.editable_mode else self.build_lib
        self.copy_file("fairseq_reorder/plugins/fairseq-reorder.pth", wheel_root)
        # A top-level copy, also in an editable install: Python's startup must not import the
        # package, which would shadow another checkout and fail once this one has moved.
        hook_path = Path(wheel_root, "_fairseq_reorder_import_hook.py")
        self.copy_file("fairseq_reorder/plugins/import_hook.py", str(hook_path))


setup(cmdclass={"build_py": BuildWithStartupFile})
