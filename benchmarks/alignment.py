"""Compare the aligner with fast_align and eflomal, or time it on scaled-up corpora."""

import argparse
import shutil
import subprocess
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.alignment.symmetrization_methods import Symmetrization
from fairseq_reorder.evaluation.alignment_scores import score_link_files
from fairseq_reorder.text.reader import read_lines

SHARED_WORDS = 2000  # When a corpus is grown, all other words are new in each copy.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--gold", help="gold alignments of the first pairs")
    parser.add_argument("--pairs", type=int, help="use only the first pairs")
    parser.add_argument("--grow", type=int, nargs="+", metavar="PAIRS", help="time these sizes")
    parser.add_argument("--fast-align", default=shutil.which("fast_align"))
    parser.add_argument("--atools", default=shutil.which("atools"))
    parser.add_argument("--eflomal", default=shutil.which("eflomal-align"))
    options = parser.parse_args()
    if not options.grow and not (options.fast_align and options.atools):
        parser.error("put fast_align and atools on PATH, or pass --fast-align and --atools")
    sides = [list(islice(read_lines(p), options.pairs)) for p in (options.source, options.target)]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "warm").write_text("a ||| b\n")
        measure(REORDER, "align", directory / "warm")
        if options.grow:
            time_scaling(sides, options.grow, directory)
        else:
            compare_aligners(sides, options, directory)


def compare_aligners(sides: list[list[str]], options: argparse.Namespace, directory: Path) -> None:
    corpus, links, forward, reverse = (directory / n for n in ("corpus", "links", "fwd", "rev"))
    corpus.write_text("".join(f"{s} ||| {t}\n" for s, t in zip(*sides, strict=True)))
    ours = measure(REORDER, "align", corpus, "--save-model", directory / "model", stdout=links)

    def print_result(name: str, cpu: float) -> None:
        scores = format_scores(links, options.gold, directory) if options.gold else ""
        print(f"{name:16} {cpu:6.2f} s CPU, {cpu / ours.cpu:4.1f} times ours  {scores}", flush=True)

    def run_atools(method: str, output: Path) -> float:
        return measure(
            options.atools, "-i", forward, "-j", reverse, "-c", method, stdout=output
        ).cpu

    print_result("fairseq-reorder", ours.cpu)
    fast_align = options.fast_align, "-i", corpus, "-d", "-o", "-v"
    cpu = measure(*fast_align, stdout=forward).cpu + measure(*fast_align, "-r", stdout=reverse).cpu
    print_result("fast_align", cpu + run_atools("grow-diag-final-and", links))
    if options.eflomal:
        usage = measure(options.eflomal, "-i", corpus, "-f", forward, "-r", reverse, "--overwrite")
        print_result("eflomal", usage.cpu + run_atools("grow-diag-final-and", links))

    align = [REORDER, "align", str(corpus), "--model", str(directory / "model"), "--method"]
    measure(*align, "forward", stdout=forward)
    measure(*align, "reverse", stdout=reverse)
    for method in Symmetrization:
        if method not in ("forward", "reverse"):
            run_atools(method, links)
            same = subprocess.check_output([*align, method]) == links.read_bytes()
            print(f"{method}: {'the same as' if same else 'DIFFERS FROM'} atools")


def format_scores(links: Path, gold: str, directory: Path) -> str:
    """Format the AER on all gold pairs, and on the second half, which was not used for tuning."""
    scores = score_link_files(links, gold)
    halves = directory / "links-half", directory / "gold-half"
    for full_path, half in zip((links, gold), halves, strict=True):
        lines = islice(read_lines(full_path), scores.pairs // 2, scores.pairs)
        half.write_text("".join(f"{line}\n" for line in lines))
    return (
        f"AER {scores.aer:.1f} (second half {score_link_files(*halves).aer:.1f}), "
        f"precision {scores.precision:.1f}, recall {scores.recall:.1f}"
    )


def time_scaling(sides: list[list[str]], sizes: list[int], directory: Path) -> None:
    paths = directory / "source", directory / "target"
    for pairs in sizes:
        words = sum(
            write_scaled_corpus(lines, pairs, path)
            for lines, path in zip(sides, paths, strict=True)
        )
        usage = measure(REORDER, "align", *paths)
        print(f"{pairs:9} pairs {words:9} distinct words {usage}", flush=True)


def write_scaled_corpus(lines: list[str], pairs: int, path: Path) -> int:
    """Write copies in which the rare words are new, and count the distinct words."""
    sentences = [line.split() for line in lines]
    counts = Counter(word for words in sentences for word in words)
    common = {word for word, _ in counts.most_common(SHARED_WORDS)}
    distinct = set()
    with path.open("w") as file:
        for copy, start in enumerate(range(0, pairs, len(lines))):
            # A character for the copy is prepended, so that the stems are new as well.
            names = {word: word if word in common else chr(0x1401 + copy) + word for word in counts}
            for words in sentences[: pairs - start]:
                renamed = [names[word] for word in words]
                distinct.update(renamed)
                print(" ".join(renamed), file=file)
    return len(distinct)


if __name__ == "__main__":
    main()
