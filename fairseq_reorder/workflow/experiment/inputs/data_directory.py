"""OUT/data, which holds the converted and split corpora for the user to keep."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from fairseq_reorder.data.digests import compute_file_digest
from fairseq_reorder.errors import InputError
from fairseq_reorder.text.writer import check_output_paths, open_output

DATA_DIRECTORY = "data"
_RECORD_FILE = ".conversions.json"  # The key and checksum of each file that `run` wrote.


class DataDirectory:
    """A cache of converted files at `path`. It never replaces a file that the user wrote or edited.

    `acquire_destination` is called before each conversion and returns the directory to write to:
    `path` once it is locked, or a temporary directory in a dry run.
    """

    def __init__(self, path: Path, acquire_destination: Callable[[], Path]) -> None:
        self._path, self._acquire_destination = path, acquire_destination

    def ensure_files[Metadata](
        self,
        names: Sequence[str],
        key: str,
        write_files: Callable[[Path], Metadata],
        inputs: Iterable[str],
    ) -> tuple[Path, Metadata]:
        """Return the directory that holds the files `names` for `key`, and their metadata.

        Unless they are cached, `write_files` writes them to a staging directory and returns the
        JSON-serializable metadata. Raises `InputError` if that would replace one of `inputs`, or
        a file that differs from what `run` wrote.
        """
        record_path = self._path / _RECORD_FILE
        try:
            records = json.loads(record_path.read_bytes())
        except OSError, ValueError:
            records = {}
        checksums = {
            name: compute_file_digest(self._path / name)
            for name in names
            if (self._path / name).exists()
        }
        modified = [
            name for name in checksums if checksums[name] != records.get(name, {}).get("sha256")
        ]
        if not modified and all(
            name in checksums and records[name]["key"] == key for name in names
        ):
            return self._path, records[names[0]]["metadata"]
        check_output_paths([self._path / name for name in names], inputs)
        destination = self._acquire_destination()
        destination.mkdir(exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=destination) as staging_directory:
            metadata = write_files(Path(staging_directory))
            for name in names:
                sha256 = compute_file_digest(Path(staging_directory, name))
                records[name] = {"key": key, "sha256": sha256, "metadata": metadata}
                if name in modified and checksums[name] != sha256:
                    raise InputError(
                        f"{self._path / name} was edited, or was not written by `run`; "
                        "move it or choose another --out"
                    )
            for name in names:
                Path(staging_directory, name).replace(destination / name)
        with open_output(destination / _RECORD_FILE) as file:
            file.write(json.dumps(records, indent=1))
        return destination, metadata
