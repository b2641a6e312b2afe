"""Time `translate` and its class beside fairseq-generate, with the same model, beam and text.

Give a finished `run` directory and its systems. The text is the test source; with --repeat, several
times over. Whole commands are timed, start-up included, on all cores.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import sacrebleu
from timing import REORDER, measure

from fairseq_reorder.data.manifest import open_prepared_dataset
from fairseq_reorder.plugins.user_dir_path import USER_DIR
from fairseq_reorder.text.reader import read_lines
from fairseq_reorder.workflow.experiment.steps import WORK_DIRECTORY, Step
from fairseq_reorder.workflow.prepare.pipeline import prepare
from fairseq_reorder.workflow.translation.system_directory import (
    TRANSLATION_MODEL_FILE,
)
from fairseq_reorder.workflow.translation.translator import Translator


def prepare_with_test_set(data: Path, test: Path, destination: Path) -> None:
    """Prepare `data` again with the test set `test`, for fairseq-generate."""
    manifest, layout = open_prepared_dataset(data)
    settings = manifest.settings.model_copy(update={"tokenized": True, "align_suffix": "align"})
    prepare(settings, destination, layout.get_alignment_path("train").with_suffix(""), test=test)


def run_fairseq_generate(
    data: Path, system: Path, translator: Translator, log: Path
) -> tuple[float, list[str]]:
    record = translator.record
    flags = [
        "--user-dir",
        USER_DIR,
        "--task",
        "reorder_translation",
        "--path",
        system / TRANSLATION_MODEL_FILE,
    ]
    flags += ["--beam", record.decoding.beam, "--lenpen", translator.length_penalty]
    if kind := record.preorderer_kind:
        flags += ["--preorderer", system / kind.file_name]
    program = Path(REORDER).with_name("fairseq-generate")
    usage = measure(program, data, *flags, "--max-tokens", 2000, "--num-workers", 0, stdout=log)
    rows = re.findall(r"^H-(\d+)\t.*?\t(.*)$", log.read_text(), re.MULTILINE)
    return usage.wall, [text for _, text in sorted(rows, key=lambda row: int(row[0]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a directory from `run` on tokenized text")
    parser.add_argument("systems", nargs="*", default=["baseline"])
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--peer", nargs="*", default=["baseline"], help="systems for fairseq too")
    args = parser.parse_args()
    data = (
        args.out / WORK_DIRECTORY / Step.load(args.out / WORK_DIRECTORY / "systems/report").job.data
    )
    layout = open_prepared_dataset(data)[1]
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        for suffix in (layout.source, layout.target, "align"):
            (work_directory / f"test.{suffix}").write_bytes(
                layout.get_text_path("test", suffix).read_bytes() * args.repeat
            )
        source = work_directory / f"test.{layout.source}"
        references = list(read_lines(work_directory / f"test.{layout.target}"))
        if args.peer:
            prepare_with_test_set(data, work_directory / "test", work_directory / "data")

        def print_result(label: str, seconds: float, lines: list[str]) -> None:
            bleu = sacrebleu.corpus_bleu(lines, [references], tokenize="none", force=True).score
            print(
                f"{label:34}{seconds:7.2f} s {len(lines) / seconds:7.0f} lines/s  BLEU {bleu:.2f}"
            )

        for name in args.systems:
            system = min((args.out / "systems" / name).iterdir())
            usage = measure(REORDER, "translate", system, source, stdout=work_directory / "ours")
            print_result(
                f"{name}: translate", usage.wall, list(read_lines(work_directory / "ours"))
            )
            translator = Translator(system)
            start = time.perf_counter()
            lines = translator.translate(read_lines(source))
            print_result(f"{name}: Translator, loaded", time.perf_counter() - start, lines)
            if name in args.peer:
                print_result(
                    f"{name}: fairseq-generate",
                    *run_fairseq_generate(
                        work_directory / "data", system, translator, work_directory / "log"
                    ),
                )


if __name__ == "__main__":
    main()
