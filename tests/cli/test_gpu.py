"""Checks that each command that can use a GPU does so. `run` selects it for its steps."""

import pytest
import torch
from command_table import COMMANDS, build_corpus

pytestmark = pytest.mark.gpu

GPU_COMMANDS = [
    "preorder train",
    "preorder apply --model",
    "lm train",
    "lm score",
    "lm rescore",
    "translate",
]
EXPERIMENT = """
source: en
target: xx
data: {train: "it's", valid: "it's", test: "it's", tokenized: true, keep_overlap: true}
systems: [recommended, osm]
max_updates: 4
decode: {beam: 1, stage1_beam: 1}
"""


def count_gpu_allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.mark.parametrize("name", GPU_COMMANDS)
def test_command_runs_on_the_gpu(workspace, name):
    allocation_count = count_gpu_allocations()
    output = workspace.write(build_corpus()).run(name)
    assert output.count(b"\n") == 30 if COMMANDS[name].preserves_line_count else output
    assert count_gpu_allocations() > allocation_count


def test_run_trains_on_the_gpu(workspace, cli):
    path = workspace.write(build_corpus()).directory / "experiment.yaml"
    path.write_text(EXPERIMENT)
    cli("run", path, "--out", workspace.out)
    assert (workspace.out / "systems/osm/1/test.hyp").read_text().count("\n") == 30
    logs = [log.read_text() for log in workspace.out.glob("work/translator-*/log.txt")]
    assert len(logs) == 2
    assert all("training backend: packed" in log for log in logs)
