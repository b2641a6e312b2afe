"""Tests of the facts that the report gives for a methods section."""

from argparse import Namespace
from dataclasses import replace
from importlib.metadata import version

from fairseq_reorder.workflow.experiment.jobs.training_setup import (
    read_training_setup,
    write_environment,
)
from fairseq_reorder.workflow.experiment.steps import ATTEMPT_SEPARATOR, LOG_FILE
from fairseq_reorder.workflow.report.methods import build_methods_rows

CPU_LOG = """\
| INFO | backend_selection | training backend: padded, in torch.float32 on cpu
| INFO | fairseq_cli.train | training on 1 devices (GPUs/TPUs)
"""
GPU_LOG = """\
| INFO | backend_selection | training backend: packed, in torch.bfloat16 on cuda
| INFO | fairseq_cli.train | num. shared model params: 1,401,984 (num. trained: 1,401,984)
| INFO | fairseq.utils | rank   0: capabilities =  9.0  ; total memory = 79.1 GB ; name = H100  \t
| INFO | fairseq.utils | rank   1: capabilities =  9.0  ; total memory = 79.1 GB ; name = H100
| INFO | fairseq_cli.train | training on 2 devices (GPUs/TPUs)
"""


def test_methods_describe_the_last_training_attempt_without_paths(experiment, tmp_path):
    (tmp_path / LOG_FILE).write_text(ATTEMPT_SEPARATOR.join(["", CPU_LOG, GPU_LOG, ""]))
    write_environment(tmp_path, 3)
    flags = Namespace(
        arch="reorder_small",
        encoder_layers=2,
        lr=[0.004],
        guide_order=0.0,
        encoder_embed_path=str(tmp_path),
    )
    checkpoint = {"cfg": {"model": flags}, "optimizer_history": [{"num_updates": 300}]}
    setup = read_training_setup(tmp_path, checkpoint)
    with (tmp_path / LOG_FILE).open("a") as log:
        log.write("\nAveraging the checkpoints of updates 700, 800\n")
    assert read_training_setup(tmp_path, checkpoint).checkpoint_updates == (700, 800)
    runs = [
        replace(
            run := experiment.build_run(name, seed),
            models=[replace(run.models[0], setup=setup)],
            decoding={"beam": 5, "lenpen": length_penalty, "coverage": 0},
        )
        for name, seed, length_penalty in (("baseline", 1, 0), ("baseline", 2, 1.5), ("b", 1, 1))
    ]
    results = experiment.build_report(runs, tmp_path)

    rows = dict(build_methods_rows(results))
    assert rows["sentence pairs"] == {"120 training, 120 validation, 120 test": []}
    assert rows["architecture"] == {"reorder_small: encoder-layers 2": []}
    assert rows["parameters"] == {"1,401,984": []}
    assert rows["training flags"] == {"lr 0.004": []}
    assert rows["training precision"] == {"bfloat16": []}
    assert rows["training hardware"] == {f"2 × H100, {setup.environment.cpu} (3 threads)": []}
    assert (rows["updates"], rows["beam size"]) == ({"800": []}, {"5": []})
    assert rows["length penalty"] == {"by seed: 0 / 1.5": ["baseline"], "1": ["b"]}
    assert rows["checkpoint"] == {"update 300": []}
    assert not rows.keys() & {"guided alignment", "coverage weight"}
    dictionary = (experiment.directory / "data/dict.en.txt").read_text().splitlines()
    assert (results.methods.subwords, results.methods.dictionary_size) == ("bpe", len(dictionary))
    for name in ("report.html", "results.json", "results.md", "results.tex", "results.csv"):
        assert str(tmp_path.parent) not in (tmp_path / name).read_text()
    assert f"torch {version('torch')}" in (tmp_path / "report.html").read_text()
