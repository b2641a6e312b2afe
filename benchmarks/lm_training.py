"""Train a reordering model beside NPLM: the same examples, symbols, settings and threads."""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
from timing import REORDER, Usage, measure

from fairseq_reorder.lm.corpus import TrainingCorpus
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.training import read_corpus


def run_training(work_directory: Path, *command: object) -> tuple[Usage, list[str]]:
    """Run `command`, and return its resource usage and validation perplexities."""
    usage = measure("sh", "-c", '"$@" 2>&1', "sh", *command, stdout=work_directory / "log")
    return usage, re.findall(r"perplexity:? +([0-9.]+)", (work_directory / "log").read_text())


def build_nplm_options(
    corpus: TrainingCorpus, settings: ModelSettings, work_directory: Path
) -> list[object]:
    for name, examples in (("train", corpus.training), ("valid", corpus.held_out)):
        ngrams = examples.get_ngrams(np.arange(len(examples.target_ids)), settings)
        np.savetxt(work_directory / name, ngrams, "%d")
    options = {
        "train_file": work_directory / "train",
        "validation_file": work_directory / "valid",
        "input_vocab_size": len(corpus.symbols),
        "output_vocab_size": corpus.symbols.output_size,
        "input_embedding_dimension": settings.embedding_width,
        "num_hidden": 0,  # NPLM's one hidden layer is then as wide as its output embeddings.
        "output_embedding_dimension": settings.hidden_width,
        "num_noise_samples": settings.noise_samples,
        "minibatch_size": settings.batch_size,
        "validation_minibatch_size": settings.batch_size,
        "num_epochs": settings.epochs,
    }
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, metavar="FILE", help="SRC TGT LINKS")
    parser.add_argument("--valid", nargs=3, required=True, metavar="FILE")
    parser.add_argument("--nplm", default="trainNeuralNetwork")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    settings = ModelSettings(epochs=args.epochs)
    corpus = read_corpus(args.files, args.valid, settings)
    examples = len(corpus.training.target_ids)
    print(f"{examples} examples, {corpus.symbols.output_size} outputs, {args.threads} thread(s)")
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        ours = [REORDER, "lm", "train", *args.files, "--valid", *args.valid, "--kind", "osm"]
        ours += [
            "--epochs",
            args.epochs,
            "--threads",
            args.threads,
            "--save-model",
            work_directory / "model",
        ]
        peer = [
            args.nplm,
            *build_nplm_options(corpus, settings, work_directory),
            "--num_threads",
            args.threads,
        ]
        costs = []
        for label, command in (("NPLM", peer), ("lm train", ours)):
            usage, perplexities = run_training(work_directory, *command)
            speed = examples * len(perplexities) / usage.wall
            print(f"{label:9}{usage} {speed:7.0f} examples/s; perplexity", *perplexities)
            # For each epoch, because `lm train` may stop early.
            costs.append(np.array([usage.wall, usage.cpu]) / len(perplexities))
    print("{:.1f} x by wall time, {:.1f} x by CPU time".format(*costs[0] / costs[1]))


if __name__ == "__main__":
    main()
