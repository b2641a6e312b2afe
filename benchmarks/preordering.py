"""Time the learned preorderer beside top-down BTG, on one sentence and on many.

    python benchmarks/preordering.py TEXT --model M --peer-model P

TEXT is tokenized, and is repeated to reach the number of sentences. The peer is Nakagawa's
`tdbtg_preorderer_parse`. With `--write-peer-input SRC LINKS DIR`, the script instead writes the
files that `tdbtg_preorderer_train` takes.
"""

import argparse
import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.text.reader import read_lines


def annotate_line(line: str) -> str:
    """Format `line` as words, tags and classes. Word suffixes substitute for the last two."""
    words = line.split()
    return "\t".join(" ".join(word[start:] for word in words) for start in (0, -1, -2))


def write_lines(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_peer_input(source: str, links: str, directory: Path) -> None:
    pairs = [pair for pair in zip(read_lines(source), read_lines(links), strict=True) if pair[1]]
    aligned = []
    for line, link_line in pairs:
        target_words = 1 + max(int(link.split("-")[1]) for link in link_line.split())
        aligned.append(f"{len(line.split())}-{target_words} ||| {link_line}")
    directory.mkdir(parents=True, exist_ok=True)
    write_lines(directory / "train.annot", [annotate_line(line) for line, _ in pairs])
    write_lines(directory / "train.align", aligned)


def time_commands(args: argparse.Namespace, lines: list[str], directory: Path) -> float | None:
    """Print the times, and return the peer's sentences a second without its start-up."""

    def time_our_command(size: int):
        text = write_lines(directory / "text", lines[:size])
        return measure(REORDER, "preorder", "apply", text, "--model", args.model)

    def time_peer_command(size: int):
        text = write_lines(directory / "annot", [annotate_line(line) for line in lines[:size]])
        flags = ["-input_model", args.peer_model, "-input_annot", text]
        return measure(args.peer, *flags, "-output_result", directory / "order")

    time_our_command(1)  # Fills the cache of compiled kernels.
    print(f"CLI,  {1:7} sentence  {time_our_command(1)}")
    many = time_our_command(len(lines))
    rates = len(lines) / many.wall, len(lines) / many.cpu
    print(f"CLI,  {len(lines):7} sentences {many} {rates[0]:7.0f} a second")
    if not args.peer_model:
        return None

    size = min(args.peer_sentences, len(lines))
    start_up, sample = time_peer_command(1), time_peer_command(size)
    peer_rate = size / (sample.wall - start_up.wall)
    print(f"peer, {1:7} sentence  {start_up}")
    print(f"peer, {size:7} sentences {sample} {peer_rate:7.0f} a second after start-up")
    print(f"CLI: {rates[0] / peer_rate:.1f} times the peer, {rates[1] / peer_rate:.1f} by CPU time")
    return peer_rate


def time_api(model_path: str, lines: list[str], peer_rate: float | None) -> None:
    from fairseq_reorder.preorder.learned import LearnedPreorderer

    model, sentences = LearnedPreorderer.load(model_path), [line.split() for line in lines]
    list(model.reorder(sentences[:10]))
    start = time.perf_counter()
    for sentence in sentences[:200]:
        list(model.reorder([sentence]))
    seconds_per_call = (time.perf_counter() - start) / len(sentences[:200])
    print(f"API,  one sentence a call: {1000 * seconds_per_call:.2f} ms")

    start = time.perf_counter()
    rate = sum(1 for _ in model.reorder(sentences)) / (time.perf_counter() - start)
    ratio = f", {rate / peer_rate:.1f} times the peer" if peer_rate else ""
    print(f"API,  {len(sentences):7} sentences: {rate:.0f} a second{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?")
    parser.add_argument("--model")
    parser.add_argument("--sentences", type=int, default=100_000)
    parser.add_argument("--peer", default="tdbtg_preorderer_parse")
    parser.add_argument("--peer-model")
    parser.add_argument("--peer-sentences", type=int, default=2000)
    parser.add_argument("--write-peer-input", nargs=3, metavar=("SRC", "LINKS", "DIR"))
    args = parser.parse_args()
    if args.write_peer_input:
        source, links, directory = args.write_peer_input
        return write_peer_input(source, links, Path(directory))
    if not (args.text and args.model):
        parser.error("give TEXT and --model")
    if args.peer_model and not shutil.which(args.peer):
        parser.error(f"cannot find {args.peer}; give its path with --peer")

    lines = list(islice(cycle(filter(str.strip, read_lines(args.text))), args.sentences))
    with tempfile.TemporaryDirectory() as directory:
        peer_rate = time_commands(args, lines, Path(directory))
    time_api(args.model, lines, peer_rate)


if __name__ == "__main__":
    main()
