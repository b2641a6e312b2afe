"""Compare stage 1 models for the lex stream through `fairseq-generate`, on a prepared test set."""

import argparse
import re
import tempfile
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder import api
from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.evaluation.stream_scores import score_streams

USER_DIR = Path(__file__).resolve().parents[1] / "user_dir"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sequence", required=True, help="a sequence-to-sequence checkpoint")
    parser.add_argument("--pairs", required=True, help="a reorder_pairs checkpoint")
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    _, layout = open_prepared_dataset(args.data)
    sources = list(api.read_lines(layout.get_text_path(args.split, layout.source)))
    streams = list(api.read_lines(layout.get_text_path(args.split, layout.source, "lex")))
    links = api.parse_links(list(api.read_lines(layout.get_alignment_path(args.split))))
    ranks = api.target_ranks(links, [len(line.split()) for line in sources])

    def print_scores(name: str, lines: list[str], speed: str = "") -> None:
        scores = score_streams(lines, streams, sources, ranks)
        order = "" if scores.tau is None else f"tau {scores.tau:.3f} FRS {scores.frs:.3f} "
        print(f"{name:13} BLEU {scores.bleu:4.1f} {order}permutations {scores.intact:4.0%} {speed}")

    print_scores("unchanged", sources)
    for name, flags in (
        ("free-running", [args.sequence, "--free-running"]),
        ("constrained", [args.sequence]),
        ("pair scorer", [args.pairs]),
    ):
        with tempfile.NamedTemporaryFile() as log:
            flags = "--task", "preordering", "--gen-subset", args.split, "--path", *flags
            program = Path(REORDER).with_name("fairseq-generate")
            command = program, args.data, "--user-dir", USER_DIR, *flags
            usage = measure("sh", "-c", '"$@" 2>&1', "sh", *command, stdout=Path(log.name))
            text = Path(log.name).read_text()
        matches = re.findall(r"^H-(\d+)\t.*?\t(.*)$", text, re.MULTILINE)
        lines = [line for _, line in sorted(matches, key=lambda entry: int(entry[0]))]
        rate = re.findall(r"([\d.]+) sentences/s", text)[-1]
        print_scores(name, lines, f"{rate} sentences/s in decoding; {usage}")


if __name__ == "__main__":
    main()
