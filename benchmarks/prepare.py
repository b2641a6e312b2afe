"""Time `prepare` with given alignments beside sacremoses, subword-nmt and fairseq-preprocess.

The upstream pipeline runs one step after another, on all cores, for the same binaries. It is handed
the text of the streams for free, since it cannot make them.
"""

import argparse
import tempfile
from pathlib import Path

from timing import REORDER, Usage, measure, sum_usages

from fairseq_reorder.runtime.cpu import get_core_count
from fairseq_reorder.text.reader import read_lines

PROGRAMS = Path(REORDER).parent
CORES = get_core_count()


def time_upstream_pipeline(
    raw: Path, ours: Path, languages: list[str], work_directory: Path
) -> Usage:
    steps = []
    for language in languages:
        flags = "-q", "-l", language, "-j", CORES, "tokenize", "-x"
        paths = {"stdin": Path(f"{raw}.{language}"), "stdout": work_directory / f"train.{language}"}
        steps.append(measure(PROGRAMS / "sacremoses", *flags, **paths))
    with open(work_directory / "joint", "wb") as joint:
        for language in languages:
            joint.write((work_directory / f"train.{language}").read_bytes())
    merges = len((ours / "subwords.codes").read_text().split("\n")) - 2
    subword_nmt = PROGRAMS / "subword-nmt"
    flags = "-s", merges, "-i", work_directory / "joint", "-o", work_directory / "codes"
    steps.append(measure(subword_nmt, "learn-bpe", *flags, "--num-workers", CORES))
    for stream in ("train", "train.lex", "train.lexreo", "train.osm"):
        for language in languages:
            text = (work_directory if stream == "train" else ours / "text") / f"{stream}.{language}"
            flags = (
                "-c",
                work_directory / "codes",
                "-i",
                text,
                "-o",
                work_directory / f"split.{language}",
            )
            steps.append(measure(subword_nmt, "apply-bpe", *flags, "--num-workers", CORES))
        flags = "-s", languages[0], "-t", languages[1], "--trainpref", work_directory / "split"
        flags += "--destdir", work_directory / stream, "--joined-dictionary", "--workers", CORES
        steps.append(measure(PROGRAMS / "fairseq-preprocess", *flags))
    return sum_usages(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=2, metavar="FILE", help="raw source and target text")
    parser.add_argument("--languages", nargs=2, default=["de", "en"])
    parser.add_argument("--pairs", type=int, nargs="+", default=[50_000, 500_000])
    args = parser.parse_args()
    source, target = args.languages

    def time_prepare(prefix: Path, destination: Path, *flags: str) -> Usage:
        paths = "--trainpref", prefix, "--destdir", destination
        return measure(REORDER, "prepare", "-s", source, "-t", target, *paths, *flags)

    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        columns = dict(zip(args.languages, (list(read_lines(f)) for f in args.files), strict=True))
        for suffix, lines in columns.items():
            (work_directory / f"once.{suffix}").write_text("".join(f"{line}\n" for line in lines))
        time_prepare(
            work_directory / "once", work_directory / "linked"
        )  # Makes the links, and fills numba's cache.
        columns["align"] = list(read_lines(work_directory / "linked/text/train.align"))
        for pairs in args.pairs:
            run = work_directory / str(pairs)
            run.mkdir()
            for suffix, lines in columns.items():
                with open(run / f"raw.{suffix}", "w") as file:
                    file.writelines(f"{lines[row % len(lines)]}\n" for row in range(pairs))
            ours = time_prepare(run / "raw", run / "ours", "--align-suffix", "align")
            peer = time_upstream_pipeline(run / "raw", run / "ours", args.languages, run)
            print(
                f"{pairs} pairs\n  upstream {peer}\n"
                f"  prepare  {ours} {peer.wall / ours.wall:5.1f} x"
            )


if __name__ == "__main__":
    main()
