"""Compare `align --encoder` with awesome-align and SimAlign, on the same pretrained encoder."""

import argparse
import tempfile
from pathlib import Path

from timing import REORDER, measure

from fairseq_reorder.alignment.pretrained.reference import RECOMMENDED_ENCODER
from fairseq_reorder.evaluation.alignment_scores import score_link_files
from fairseq_reorder.text.reader import read_lines

# SimAlign has no command. Its arguments are the encoder, the corpus and the output file.
SIMALIGN_PROGRAM = """
import sys, simalign
aligner = simalign.SentenceAligner(sys.argv[1], matching_methods="i")
with open(sys.argv[2]) as corpus, open(sys.argv[3], "w") as output:
    for line in corpus:
        links = aligner.get_word_aligns(*(side.split() for side in line.split(" ||| ")))
        print(*(f"{i}-{j}" for i, j in links["itermax"]), file=output)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", help="TSV files of source, target and gold links")
    parser.add_argument("--encoder", default=RECOMMENDED_ENCODER)
    parser.add_argument("--peer-encoder", help="the same encoder, in a format that the peers read")
    parser.add_argument("--awesome-align", help="the awesome-align program")
    parser.add_argument("--simalign", help="a Python interpreter that can import simalign")
    options = parser.parse_args()
    rows = [(table, *line.split("\t")) for table in options.tables for line in read_lines(table)]
    # awesome-align pads each batch, so it is fastest on sorted input.
    rows.sort(key=lambda row: len(row[1]) + len(row[2]))
    lines = [f"{source} ||| {target}\n" for _, source, target, _ in rows]
    with tempfile.TemporaryDirectory() as name:
        corpus, links = Path(name, "corpus"), Path(name, "links")
        for aligner, command in build_commands(options, corpus, links).items():
            corpus.write_text(lines[0])
            startup_seconds = measure(*command).cpu
            corpus.write_text("".join(lines))
            rate = (len(lines) - 1) / (measure(*command).cpu - startup_seconds)
            print(f"{aligner}: {startup_seconds:.1f} CPU s startup, {rate:.1f} pairs per CPU s")
            for table in options.tables:
                print(f"  {table}: AER {compute_aer(rows, table, links):.1f}", flush=True)


def build_commands(options: argparse.Namespace, corpus: Path, links: Path) -> dict[str, list]:
    peer_encoder = options.peer_encoder or options.encoder
    commands = {
        "awesome-align": [
            *(options.awesome_align, "--model_name_or_path", peer_encoder),
            *("--data_file", corpus, "--output_file", links, "--num_workers", 0, "--batch_size", 8),
        ],
        "SimAlign": [options.simalign, "-c", SIMALIGN_PROGRAM, peer_encoder, corpus, links],
        "fairseq-reorder": [REORDER, "align", corpus, "--encoder", options.encoder, "-o", links],
    }
    return {aligner: command for aligner, command in commands.items() if command[0]}


def compute_aer(rows: list[tuple[str, ...]], table: str, links: Path) -> float:
    """Score the lines of `links` whose rows come from `table`."""
    selected = [
        (line, row[3]) for row, line in zip(rows, read_lines(links), strict=True) if row[0] == table
    ]
    paths = links.with_name("selected"), links.with_name("gold")
    for path, lines in zip(paths, zip(*selected, strict=True), strict=True):
        path.write_text("".join(f"{line}\n" for line in lines))
    return score_link_files(*paths).aer


if __name__ == "__main__":
    main()
