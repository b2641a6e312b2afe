"""Builds the output of fairseq-preprocess, and tasks on it."""

import shutil

import sentencepiece
from grammar import write_corpus

from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.workflow.upstream_alignment import add_alignments

# isort: split
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_cli import preprocess

TASK = ["--task", "reorder_translation"]
MODEL_FLAGS = (
    "--encoder-embed-dim 32 --decoder-embed-dim 32 --encoder-ffn-embed-dim 64 --dropout 0 "
    "--decoder-ffn-embed-dim 64 --encoder-layers 2 --decoder-layers 2 --max-tokens 600 "
    "--no-epoch-checkpoints --disable-validation"
)
GUIDE_FLAGS = "--guide-attention 0.2 --guide-order 0.1 --guide-words 0.3"


def run_preprocess(destination, flags):
    arguments = ["-s", "en", "-t", "xx", "--destdir", destination, *flags]
    preprocess.main(options.get_preprocessing_parser().parse_args(list(map(str, arguments))))
    return destination


def binarize_lines(directory, source, target, links=None, flags=()):
    for suffix, lines in {"en": source, "xx": target, "align": links or []}.items():
        (directory / f"train.{suffix}").write_text("".join(f"{line}\n" for line in lines))
    flags = [*flags, "--trainpref", directory / "train"]
    return run_preprocess(directory / "bin", flags + ["--align-suffix", "align"] * bool(links))


def read_text_lines(path):
    return path.read_text().splitlines()


def set_up_task(data, *flags):
    arguments = [data, *TASK, "--arch", "reorder_small", *flags]
    args = options.parse_args_and_arch(options.get_training_parser(), list(map(str, arguments)))
    return tasks.setup_task(convert_namespace_to_omegaconf(args).task)


def build_sentencepiece_corpus(root):
    """Write text to `root`, with its SentencePiece binaries and separate dictionaries."""
    write_corpus(root, {"train": 600, "valid": 9})
    for language, size in (("en", 70), ("xx", 90)):
        prefix = str(root / f"spm.{language}")
        sentencepiece.SentencePieceTrainer.train(
            input=root / f"train.{language}",
            model_prefix=prefix,
            model_type="bpe",
            vocab_size=size,
            character_coverage=1,
            minloglevel=2,
        )
        model = sentencepiece.SentencePieceProcessor(f"{prefix}.model")
        for split in ("train", "valid"):
            rows = model.encode(read_text_lines(root / f"{split}.{language}"), out_type=str)
            (root / f"{split}.sp.{language}").write_text("".join(f"{' '.join(r)}\n" for r in rows))
    run_preprocess(
        root / "bin", ["--trainpref", root / "train.sp", "--validpref", root / "valid.sp"]
    )
    shutil.copytree(root / "bin", root / "original")
    add_alignments(str(root / "bin"), threads=1)
    return root
