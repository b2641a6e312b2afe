"""Time `operations` and `streams` beside Moses' OSM converter with its two Perl steps."""

import argparse
import filecmp
import tempfile
from pathlib import Path

from timing import REORDER, Usage, measure, sum_usages


def time_moses(
    directory: Path, source: Path, target: Path, links: Path, work_directory: Path
) -> Usage:
    flipped, singletons = work_directory / "flipped", work_directory / "singletons"
    steps = [
        measure("perl", directory / "flipAlignment.perl", links, stdout=flipped),
        measure(
            "perl",
            directory / "extract-singletons.perl",
            "-q",
            target,
            source,
            flipped,
            stdout=singletons,
        ),
        measure(
            directory / "generateSequences",
            target,
            source,
            flipped,
            singletons,
            stdout=work_directory / "moses",
        ),
    ]
    return sum_usages(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, type=Path, metavar="FILE", help="SRC TGT LINKS")
    parser.add_argument(
        "--moses", type=Path, required=True, help="directory with the three programs"
    )
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        measure(REORDER, "operations", *args.files)  # Fills numba's cache.
        outputs = "--out-source", work_directory / "a", "--out-target", work_directory / "b"
        measure(REORDER, "streams", *args.files, "--kind", "osm", *outputs)
        for copies in args.copies:
            files = [work_directory / part for part in ("source", "target", "links")]
            for original, copy in zip(args.files, files, strict=True):
                with open(copy, "wb") as file:
                    file.writelines([original.read_bytes()] * copies)
            peer = time_moses(args.moses, *files, work_directory)
            print(f"{copies} x the corpus\n  {'Moses':12}{peer}")
            for command, flags in (
                ("operations", ("-o", work_directory / "ours")),
                ("streams", ("--kind", "osm", *outputs)),
            ):
                ours = measure(REORDER, command, *files, *flags)
                print(f"  {command:12}{ours} {peer.wall / ours.wall:5.1f} x")
            print(
                "  same output as Moses:",
                filecmp.cmp(work_directory / "ours", work_directory / "moses", False),
            )
    print(f"{'--help':14}{measure(REORDER, '--help')}")


if __name__ == "__main__":
    main()
