"""Time the phrase-based decoder beside Moses' cube pruning, with the same tables and weights.

Both decoders start from files, and their start-up is included. Moses gets a binary KenLM model and
tables that are filtered for the input. Without the OSM the two models are identical, so their
scores measure search errors. With it they differ, because Moses defines the operations differently.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import Usage, measure

from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.lm.ngram.operation_model import OperationModel
from fairseq_reorder.phrase_based.features.feed_forward import FeedForwardModel
from fairseq_reorder.phrase_based.phrase_table import PhraseTable
from fairseq_reorder.phrase_based.search.decoder import Decoder, DecoderModels
from fairseq_reorder.phrase_based.search.phrase_pairs import look_up_pairs
from fairseq_reorder.phrase_based.search.settings import SearchSettings
from fairseq_reorder.runtime.process import set_up_process

MOSES_CONFIGURATION = """
[input-factors]
0
[mapping]
0 T 0
[feature]
UnknownWordPenalty
WordPenalty
PhrasePenalty
Distortion
PhraseDictionaryMemory name=Phrases num-features=5 path={directory}/phrases.txt {factors} \
table-limit=20
LexicalReordering name=Reordering num-features=8 type=hier-mslr-bidirectional-fe-allff \
path={directory}/reordering.txt {factors}
KENLM name=LM factor=0 path={directory}/language.kenlm order=5
{osm_feature}
[weight]
UnknownWordPenalty0= 1
WordPenalty0= {word_penalty}
PhrasePenalty0= {phrase_penalty}
Distortion0= {distortion}
Phrases= {phrase_0} {phrase_1} {phrase_2} {phrase_3} {unknown_words}
Reordering= {reordering}
LM= {language_model}
{osm_weights}
"""


def load_models(directory: Path, system: str) -> DecoderModels:
    return DecoderModels(
        PhraseTable.load(directory / "phrases"),
        NgramModel.load(directory / "language"),
        None if system == "no OSM" else OperationModel.load(directory / "operations"),
        neural_models=(
            {"neural_osm": FeedForwardModel.load(directory / "neural")}
            if system == "neural"
            else {}
        ),
    )


def read_sentences(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()]


def decode_input(args: argparse.Namespace, directory: Path, system: str) -> None:
    """Print the score and the words of each translation, as Moses does."""
    set_up_process()  # As a command does.
    settings = SearchSettings(distortion_limit=args.distortion_limit)
    decoder = Decoder(load_models(directory, system), settings, args.threads)
    stored_weights = json.loads((directory / "weights.json").read_text())
    weights = {name: stored_weights[name] for name in decoder.feature_names}
    for nbest in decoder.decode(read_sentences(args.input), weights):
        print(nbest.scores[0], *nbest.translations[0])


def train_models(args: argparse.Namespace, directory: Path) -> None:
    """Write the models in our formats, and the n-gram models in KenLM's too."""
    from fairseq_reorder.lm.ngram.arpa import write_arpa
    from fairseq_reorder.lm.ngram.estimation import train_ngram_model
    from fairseq_reorder.lm.ngram.operation_model import train_operation_model
    from fairseq_reorder.phrase_based.training import read_training_corpus, train_phrase_table
    from fairseq_reorder.streams.moses_export import write_operations
    from fairseq_reorder.text.vocabulary import Vocabulary

    corpus, vocabulary, _ = read_training_corpus(*args.files)
    train_phrase_table(corpus, vocabulary).save(directory / "phrases")
    train_operation_model(corpus, vocabulary).save(directory / "operations")
    language_model = train_ngram_model(corpus.target, vocabulary)
    language_model.save(directory / "language")
    write_operations(*args.files, directory / "operations.txt")
    operation_names = Vocabulary()
    operations = operation_names.encode((directory / "operations.txt").read_text().splitlines())
    operation_model = train_ngram_model(operations, operation_names)
    for name, model in ("language", language_model), ("operations", operation_model):
        write_arpa(model, directory / "model.arpa")
        measure(args.build_binary, directory / "model.arpa", directory / f"{name}.kenlm")
    if args.neural_model:
        shutil.copy(args.neural_model, directory / "neural")


def write_moses_tables(directory: Path, sentences: list[list[str]]) -> None:
    """Write the pairs that `sentences` can use. A fifth score counts the copied words."""
    pairs = look_up_pairs(PhraseTable.load(directory / "phrases"), sentences)
    sources, targets = (
        pairs.vocabulary.decode(side).decode().splitlines() for side in pairs.block[:2]
    )
    scores = np.column_stack([pairs.scores, pairs.is_unknown])
    with (
        open(directory / "phrases.txt", "w") as phrase_file,
        open(directory / "reordering.txt", "w") as reordering_file,
    ):
        for index in range(1, len(sources)):
            pair = f"{sources[index]} ||| {targets[index]} |||"
            links = (f"{i}-{j}" for i, j in pairs.block.links[index])
            print(pair, *np.exp(scores[index]).astype(np.float32), "|||", *links, file=phrase_file)
            probabilities = np.exp(pairs.reordering_scores[index]).astype(np.float32)
            print(pair, *probabilities, file=reordering_file)


def write_moses_configuration(directory: Path, system: str, weights: dict[str, float]) -> Path:
    osm_names = "osm", "osm_gap_width", "osm_gaps", "osm_open_gaps", "osm_deletions"
    osm_feature = f"OpSequenceModel name=OSM num-features=5 path={directory}/operations.kenlm"
    osm_weights = "OSM= " + " ".join(str(weights[name]) for name in osm_names)
    path = directory / f"{system}.ini"
    path.write_text(
        MOSES_CONFIGURATION.format(
            directory=directory,
            factors="input-factor=0 output-factor=0",
            reordering=" ".join(str(weights[f"reordering_{index}"]) for index in range(8)),
            osm_feature=osm_feature * (system == "OSM"),
            osm_weights=osm_weights * (system == "OSM"),
            **weights,
        )
    )
    return path


def read_scores(path: Path) -> np.ndarray:
    return np.array([float(words[0]) for words in read_sentences(path)])


def compare_decoders(args: argparse.Namespace, directory: Path) -> None:
    systems = ["no OSM", "OSM", "neural"][: 3 if args.neural_model else 2]
    weights = Decoder(load_models(directory, systems[-1])).default_weights
    weights |= json.loads(args.weights.read_text()) if args.weights else {}
    (directory / "weights.json").write_text(json.dumps(weights))
    write_moses_tables(directory, read_sentences(args.input))
    commands: dict[tuple[str, str], list[object]] = {}
    for system in systems:
        commands[system, "ours"] = [sys.executable, *sys.argv, "--decode", directory, system]
        for pop_limit in args.pop_limits if system != "neural" else ():
            commands[system, f"Moses, pop limit {pop_limit}"] = [
                *(args.moses, "-f", write_moses_configuration(directory, system, weights)),
                *("-search-algorithm", 1, "-cube-pruning-pop-limit", pop_limit, "-s", pop_limit),
                *("-dl", args.distortion_limit, "-threads", args.threads, "-v", 0),
                "-output-hypo-score",
            ]
    measure(*commands[systems[-1], "ours"])  # Fills numba's cache.
    usages: dict[tuple[str, str], list[Usage]] = {key: [] for key in commands}
    scores = {}
    for _ in range(args.runs):
        for key, command in commands.items():
            usages[key].append(measure(*command, stdin=args.input, stdout=directory / "output"))
            scores[key] = read_scores(directory / "output")
    medians = {
        key: Usage(*map(statistics.median, zip(*runs, strict=True))) for key, runs in usages.items()
    }
    for (system, decoder), usage in medians.items():
        baseline = medians["OSM" if system == "neural" else system, "ours"]
        line = f"{system:7}{decoder:22}{usage.wall:7.1f} s wall{usage.cpu:7.1f} s CPU"
        line += f"{usage.cpu / baseline.cpu:6.1f} x"
        if system == "no OSM":
            differences = scores[system, decoder] - scores[system, "ours"]
            line += (
                f"  mean score {scores[system, decoder].mean():.4f}; higher than ours on "
                f"{np.sum(differences > 0.002)} sentences, lower on {np.sum(differences < -0.002)}"
            )
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs=3, type=Path, metavar="FILE", help="SRC TGT LINKS")
    parser.add_argument("input", type=Path, help="tokenized text, escaped for Moses like FILE")
    parser.add_argument("--moses", default="moses", help="Moses' decoder")
    parser.add_argument("--build-binary", default="build_binary", help="KenLM's converter")
    parser.add_argument("--neural-model", type=Path, help="a model from `lm train --kind osm`")
    parser.add_argument("--weights", type=Path, help="a JSON object of tuned feature weights")
    parser.add_argument("--distortion-limit", type=int, default=6)
    parser.add_argument("--pop-limits", type=int, nargs="+", default=[1000], help="for Moses")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--decode", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.decode:
        return decode_input(args, Path(args.decode[0]), args.decode[1])
    with tempfile.TemporaryDirectory() as name:
        train_models(args, Path(name))
        compare_decoders(args, Path(name))


if __name__ == "__main__":
    main()
