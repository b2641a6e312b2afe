"""Time `evaluate translations` beside sacreBLEU's paired bootstrap, and check that they agree.

The systems are the reference with words replaced, dropped and moved at random.
"""

import argparse
import json
import random
import sys
import tempfile
from itertools import islice
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.text.reader import read_lines

SHARED_METRICS = ["BLEU", "chrF", "TER"]


def perturb_line(line: str, words: list[str], rng: random.Random) -> str:
    tokens = [rng.choice(words) if rng.random() < 0.25 else word for word in line.split()]
    for start in range(0, len(tokens), 15):
        first, middle, last = sorted(rng.randint(start, start + 10) for _ in range(3))
        tokens[first:last] = tokens[middle:last] + tokens[first:middle]
    return " ".join(word for word in tokens if rng.random() > 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", help="text in a language with spaces")
    parser.add_argument("--lines", type=int, help="all by default")
    parser.add_argument("--systems", type=int, default=2)
    parser.add_argument("--metrics", nargs="*", choices=SHARED_METRICS, default=SHARED_METRICS)
    parser.add_argument("--sacrebleu", default=Path(sys.executable).with_name("sacrebleu"))
    args = parser.parse_args()
    lines = list(islice(read_lines(args.reference), args.lines))
    words, rng = " ".join(lines).split(), random.Random(1)
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, str(index)) for index in range(1 + args.systems)]
        reference, *systems = files
        for path in files:
            text = (
                lines if path == reference else [perturb_line(line, words, rng) for line in lines]
            )
            path.write_text("\n".join(text) + "\n")
        report = Path(directory, "report.json")
        ours = measure(REORDER, "evaluate", "translations", *files, "--json", stdout=report)
        print(f"{len(lines)} lines, {len(systems)} systems\nours, five metrics {ours}")
        if not args.metrics:
            return
        system_rows = json.loads(report.read_text())["systems"]
        flags = "--paired-bs", "--quiet", "--force", "-f", "text", "-w", "4"
        metrics = [name.lower() for name in args.metrics]
        peer = measure(
            args.sacrebleu, reference, "-i", *systems, "-m", *metrics, *flags, stdout=report
        )
        table = report.read_text()
    equal = all(
        f"{row['scores'][name]['mean']:.4f}" in table
        for row in system_rows
        for name in args.metrics
    )
    print(f"sacrebleu          {peer}, for {', '.join(args.metrics)}")
    print(f"{peer.cpu / ours.cpu:.1f} times the speed; scores equal to four decimals: {equal}")


if __name__ == "__main__":
    main()
