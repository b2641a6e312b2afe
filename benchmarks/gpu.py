"""Measure GPU training speed against upstream fairseq, and the time to reach a BLEU score.

DATA is the standard IWSLT14 German-English corpus, prepared with
`fairseq-reorder prepare --tokenized --merges 10000 --keep-overlap`.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import sacrebleu
import torch
from timing import REORDER, measure

from fairseq_reorder.plugins.user_dir_path import USER_DIR

UPSTREAM = (
    "--task translation --arch transformer_iwslt_de_en --share-all-embeddings --dropout 0.3 "
    "--optimizer adam --lr 0.0005 --lr-scheduler inverse_sqrt --fp16 --fp16-init-scale 8 "
    "--criterion label_smoothed_cross_entropy --label-smoothing 0.1 --num-workers 2"
)
OURS = "--task reorder_translation --arch reorder_large --torch-compile --cuda-graphs"
GUIDED_LOSSES = "--guide-attention 0.2 --guide-order 0.1 --guide-words 0.3"
REGULARIZATION = "--consistency-weight 2.5 --token-cutoff 0.05 --bidirectional-updates 2400"
# The updates, the training flags and the generation flags of each system.
SYSTEMS = {
    "baseline": (3000, "--dropout 0.2", ""),
    "regularized": (8000, f"--dropout 0.2 {REGULARIZATION}", ""),
    "recommended": (8000, f"--dropout 0.2 {REGULARIZATION} {GUIDED_LOSSES}", "--coverage 0.25"),
}


def run_fairseq(command: str, data: Path, flags: str, *arguments: object) -> tuple[str, float]:
    """Run a fairseq command, and return its standard output and its wall time in seconds."""
    program = Path(REORDER).with_name(f"fairseq-{command}")
    with tempfile.NamedTemporaryFile() as log:
        command_line = program, data, "--user-dir", USER_DIR, *flags.split(), *arguments
        usage = measure(*command_line, stdout=Path(log.name))
        return Path(log.name).read_text(), usage.wall


def measure_words_per_second(data: Path, flags: str, max_tokens: int) -> float:
    """Return the target words per second of the second epoch, when every shape is cached."""
    flags += f" --max-tokens {max_tokens} --no-save --disable-validation --log-format json"
    log = run_fairseq("train", data, f"{flags} --max-epoch 2")[0]
    return float(json.loads(re.findall(r"\| train \| (.*)", log)[-1])["train_wps"])


def train_and_score(data: Path, system: str, split: str) -> tuple[float, float]:
    """Return the wall time of fairseq-train in seconds, and the tokenized BLEU on `split`."""
    updates, training_flags, generation_flags = SYSTEMS[system]
    flags = f"{OURS} {training_flags} --weight-decay 0.2 --max-update {updates}"
    flags += f" --lr-scheduler polynomial_decay --total-num-update {updates}"
    flags += " --disable-validation --save-interval 1000 --no-epoch-checkpoints"
    with tempfile.TemporaryDirectory() as directory:
        seconds = run_fairseq("train", data, flags, "--save-dir", directory)[1]
        flags = f"--task reorder_translation --fp16 --max-tokens 12000 {generation_flags}"
        checkpoint = Path(directory, "checkpoint_last.pt")
        log = run_fairseq("generate", data, flags, "--gen-subset", split, "--path", checkpoint)[0]
    lines = {int(index): text for index, text in re.findall(r"^H-(\d+)\t.*\t(.*)", log, re.M)}
    references = (data / "text" / f"{split}.en").read_text().splitlines()
    hypotheses = [lines[index] for index in range(len(references))]
    bleu = sacrebleu.corpus_bleu(hypotheses, [references], tokenize="none", force=True)
    return seconds, bleu.score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--batch-sizes", type=int, nargs="*", default=[4096, 16384, 32768, 65536])
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    if args.batch_sizes:
        upstream = {}
        for size in args.batch_sizes:
            try:
                upstream[size] = measure_words_per_second(args.data, UPSTREAM, size)
                print(f"upstream --fp16, {size} tokens: {upstream[size]:,.0f} words/s")
            except subprocess.CalledProcessError:  # A large batch may exceed the GPU's memory.
                print(f"upstream --fp16, {size} tokens: fairseq-train failed")
        speed = measure_words_per_second(args.data, f"{OURS} --dropout 0.2", 16384)
        ratio = speed / max(upstream.values())
        print(
            f"reorder_large, 16384 tokens: {speed:,.0f} words/s, {ratio:.1f} times the best above"
        )
    for system in args.systems:
        seconds, bleu = train_and_score(args.data, system, args.split)
        print(f"{system}: {seconds:.0f} s of training, {args.split} BLEU {bleu:.2f}")


if __name__ == "__main__":
    main()
