"""Tests of each command on SIGKILL, a full disk, a broken pipe and infinite input."""

import os
import re
import resource
import signal
import subprocess
import sys

import pytest
from command_table import COMMANDS, build_corpus

PROGRAM = [sys.executable, "-m", "fairseq_reorder"]
LONG_RUNNING_COMMANDS = [
    "tokenize",
    "align",
    "streams",
    "operations",
    "preorder train",
    "preorder apply --model",
    "preorder apply --trees",
    "tsurgeon",
    "lm train",
    "lm score",
    "lm rescore",
    "translate",
]


def get_piped_input(name):
    return [kind for kind in COMMANDS[name].inputs if kind != "rules"][-1]


@pytest.mark.parametrize("name", LONG_RUNNING_COMMANDS)
def test_kill_preserves_output_and_rerun_removes_temporary_files(
    workspace, expected_output, wait_until, name
):
    workspace.write(build_corpus()).out.write_text("previous")
    arguments = workspace.build_arguments(name, **{get_piped_input(name): "-"})
    with subprocess.Popen([*PROGRAM, *arguments], stdin=subprocess.PIPE) as process:
        # After creating its temporary file, the command blocks on standard input.
        wait_until(
            lambda: process.poll() is not None or any(workspace.directory.glob(".partial-*"))
        )
        assert process.poll() is None
        process.send_signal(signal.SIGKILL)
    assert workspace.read_output() == b"previous"
    assert workspace.run(name) == expected_output(name)
    assert not any(workspace.directory.glob(".partial-*"))


@pytest.mark.parametrize("name", COMMANDS)
def test_full_disk_preserves_existing_output(workspace, expected_output, capsys, name):
    expected_output(name)  # Compiles the kernels before the file size limit applies.
    previous_output = workspace.write(build_corpus(("the owl .", "owl .", "1-0 2-1"))).run(name)
    workspace.write(build_corpus())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (40, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            workspace.run(name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert workspace.read_output() == previous_output
    assert not any(workspace.directory.rglob(".partial-*"))
    assert workspace.run(name) == expected_output(name)


def test_streams_replaces_both_outputs_or_neither(workspace):
    workspace.write(build_corpus()).out.write_text("previous")
    for sides in ("/dev/full --out-target {out}", "{out} --out-target /dev/full"):
        with pytest.raises(OSError, match="No space"):
            workspace.run("streams {en} {xx} {align} --kind lex --out-source " + sides)
        assert workspace.read_output() == b"previous"


@pytest.mark.parametrize(
    "name", [n for n in LONG_RUNNING_COMMANDS if "train" not in n] + ["tregex", "show links"]
)
def test_broken_pipe_exits_without_error_message(workspace, name):
    arguments = [
        "-" if word == str(workspace.out) else word
        for word in workspace.write(build_corpus()).build_arguments(name)
    ]
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(
        [*PROGRAM, *arguments], stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    # A usage error has status 2, and every other error prints a message.
    assert result.returncode == 1
    assert not re.search("error|usage|traceback|exception|broken", result.stderr, re.IGNORECASE)


def test_full_standard_output_prints_one_line_error(workspace):
    with open("/dev/full", "w") as full:
        arguments = workspace.write(build_corpus()).build_arguments("tregex", out="-")
        result = subprocess.run([*PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"error: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(
    ("producer", "command", "message"),
    [
        ("cat /dev/zero", "tokenize -l en", "line 1: longer than the limit of 50 MB"),
        ("yes '(S'", "tregex S", "deeper than 5,000"),
        ("(echo '(S'; yes '(X x)')", "tsurgeon en-ja", "does not close within"),
        ("yes 'source: en'", "run -", "too long for an experiment file"),
    ],
)
def test_infinite_input_is_rejected_within_memory_and_cpu_limits(producer, command, message):
    script = f'{producer} | (ulimit -d 1000000 -t 30; exec "$@" {command})'
    result = subprocess.run(["bash", "-c", script, "-", *PROGRAM], capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr
