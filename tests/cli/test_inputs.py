"""Tests of every command on edge-case and malformed input files."""

import gzip
import lzma
import re

import pytest
from command_table import COMMANDS, build_corpus, find_commands_reading

from fairseq_reorder.errors import ReorderError

UNUSUAL_SEPARATORS = ["\r", "\u2028", "\x85", "\f", "\t", "  ", "\xa0", "\u3000"]


def run_expecting_error(workspace, name):
    """Run the command `name`, check that it fails without output, and return its message."""
    with pytest.raises(ReorderError) as error_info:
        workspace.run(name)
    assert str(error_info.value).count("\n") <= 1
    assert not workspace.read_output()
    return str(error_info.value)


def build_monotone_example(text):
    return text, text, " ".join(f"{n}-{n}" for n in range(len(text.split())))


def test_the_table_has_every_command():
    from typer.main import get_command

    from fairseq_reorder.cli.main import build_app

    names = {
        f"{name} {subcommand}".strip()
        for name, command in get_command(build_app()).commands.items()
        for subcommand in getattr(command, "commands", [""])
    }
    assert names - {name.partition(" --")[0] for name in COMMANDS} == {
        "run",
        "user-dir",
        "phrase tune",
        "add-alignments",
        "human sheet",
        "human score",
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_bom_crlf_missing_final_newline_and_gzip_do_not_change_output(
    workspace, expected_output, name
):
    def encode_text(text):
        return gzip.compress(text[:-1].replace("\n", "\r\n").encode("utf-8-sig"))

    assert workspace.write(build_corpus(), encode_text, ".gz").run(name) == expected_output(name)


@pytest.mark.parametrize("name", COMMANDS)
def test_xz_and_standard_input_do_not_change_output(workspace, expected_output, name):
    workspace.write(build_corpus(), lambda text: lzma.compress(text.encode()), ".xz")
    piped = next(kind for kind in COMMANDS[name].inputs if kind != "rules")
    workspace.write({piped: build_corpus()[piped]} if name != "prepare" else {})
    assert workspace.run(name, workspace.paths[piped], **{piped: "-"}) == expected_output(name)


@pytest.mark.parametrize("name", COMMANDS)
def test_unusual_whitespace_only_separates_tokens(workspace, expected_output, name):
    files = build_corpus()
    for kind in files.keys() - {"rules"}:
        files[kind] = [
            line.replace(" ", UNUSUAL_SEPARATORS[row % len(UNUSUAL_SEPARATORS)], 3) + " "
            for row, line in enumerate(files[kind])
        ]
    files["gold"] = build_corpus()["gold"]  # Its line count is unchecked, so a CR is ambiguous.
    assert workspace.write(files).run(name) == expected_output(name)


@pytest.mark.parametrize("name", COMMANDS)
def test_invalid_utf8_error_includes_file_and_line(workspace, name):
    for kind in COMMANDS[name].inputs:
        path = workspace.write(build_corpus()).paths[kind]
        path.write_bytes(path.read_bytes().replace(b"\n", b"\nH\xe4us ", 1))
        assert f"{path}, line 2: not UTF-8" in run_expecting_error(workspace, name)


@pytest.mark.parametrize(
    "name",
    [name for name, command in COMMANDS.items() if command.parallel and len(command.inputs) > 1],
)
def test_line_count_error_includes_both_counts(workspace, name):
    for kind in set(COMMANDS[name].inputs) - {"rules"}:
        files = build_corpus()
        message = run_expecting_error(workspace.write(files | {kind: files[kind][:-1]}), name)
        assert re.search("has 29.*has 30|has 30.*has 29", message)
        assert "it's." in message


@pytest.mark.parametrize(
    ("name", "pair"),
    [(name, ("", "x", "")) for name in COMMANDS]
    + [(name, ("x", "", "")) for name in find_commands_reading("xx")],
)
def test_an_empty_side_keeps_its_line_or_is_dropped(workspace, name, pair):
    assert workspace.write(build_corpus(pair)).run(name)
    if COMMANDS[name].preserves_line_count:
        assert workspace.out.read_bytes().count(b"\n") == 30
    if name == "prepare":
        assert (workspace.out / "text/train.dropped").read_text() == "1\tempty\n"


@pytest.mark.parametrize("name", find_commands_reading("align"))
def test_duplicate_links_are_ignored(workspace, expected_output, name):
    files = build_corpus()
    files["align"] = [f"{line} {line}" for line in files["align"]]
    assert workspace.write(files).run(name) == expected_output(name)


@pytest.mark.parametrize("name", sorted(set(find_commands_reading("align")) - {"evaluate links"}))
def test_one_based_alignments_require_flag(workspace, expected_output, name):
    files = build_corpus()
    files["align"] = [re.sub(r"\d+", lambda n: str(int(n[0]) + 1), row) for row in files["align"]]
    message = run_expecting_error(workspace.write(files), name)
    assert re.search(
        r"align, line 1: link .* out of range for \d+ source.*\n.*--one-based", message
    )
    assert workspace.run(COMMANDS[name].line + " --one-based") == expected_output(name)


@pytest.mark.parametrize(
    "name", [n for n in find_commands_reading("en", "xx") if not COMMANDS[n].takes_raw_text]
)
def test_unsegmented_text_is_rejected_or_segmented(workspace, name):
    files = build_corpus() | {"align": ["0-0"] * 30, "order": ["0"] * 30}
    files |= {kind: ["私は毎朝コーヒーを飲みます。"] * 30 for kind in ("en", "xx", "hyp")}
    if name == "evaluate translations":  # It detects Japanese, and segments it.
        assert b"ja-mecab" in workspace.write(files).run(name)
    else:
        assert "without spaces" in run_expecting_error(workspace.write(files), name)


@pytest.mark.parametrize("name", find_commands_reading("en", "xx", "trees"))
@pytest.mark.parametrize("line", ["the fox " * 550, "x" * 10_000_000], ids=["1100 tokens", "10 MB"])
def test_long_line_is_processed_or_rejected_with_line_number(workspace, name, line):
    workspace.write(build_corpus(build_monotone_example(line.strip())))
    try:
        assert workspace.run(name)
    except ReorderError as error:
        assert len(line) > 100_000
        assert re.search(r"line 1: .*\d characters", str(error))
        assert not workspace.read_output()
    else:
        if COMMANDS[name].preserves_line_count:
            assert workspace.out.read_bytes().count(b"\n") == 30


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"prepare"}))
def test_output_path_equal_to_input_is_rejected(workspace, name):
    workspace.write(build_corpus())
    for kind in set(re.findall(r"\{(\w+)\}", COMMANDS[name].line)) - {"out"}:
        path = workspace.paths[kind]
        for input_path in sorted(path.glob("*.json")) if path.is_dir() else [path]:
            original_bytes = input_path.read_bytes()
            with pytest.raises(ReorderError, match="also an input"):
                workspace.run(name, out=input_path)
            assert input_path.read_bytes() == original_bytes


@pytest.mark.parametrize("name", ["align --model", "lm score"])
def test_swapped_languages_are_detected(workspace, name):
    files = build_corpus()
    files |= {"en": files["xx"], "xx": files["en"], "align": ["0-0"] * 30}
    assert "swapped" in run_expecting_error(workspace.write(files), name)


@pytest.mark.parametrize("kind", ["aligner", "preorderer", "lm", "weights"])
def test_wrong_or_truncated_model_error_includes_path(workspace, kind):
    workspace.write(build_corpus())
    (workspace.directory / "truncated").write_bytes(workspace.paths[kind].read_bytes()[:-40])
    names = [name for name, command in COMMANDS.items() if f"{{{kind}}}" in command.line]
    for invalid_path in (
        workspace.paths["lm" if kind != "lm" else "aligner"],
        workspace.directory / "truncated",
    ):
        for name in names:
            with pytest.raises(ReorderError, match=re.escape(str(invalid_path))):
                workspace.run(name, **{kind: invalid_path})
