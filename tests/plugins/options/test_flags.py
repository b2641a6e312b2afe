"""Every flag of fairseq's commands has its effect, or is rejected before any work."""

import re
from functools import cache
from pathlib import Path

import flag_cases as cases
import pytest
import torch
from flag_cases import PREORDERING, TRANSFORMER, TRANSLATION
from flag_fixtures import get_lines, load_weights

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.options import table
from fairseq_reorder.plugins.options.train_parser import find_unknown_training_flags

# isort: split
from fairseq import options

PARSERS = {
    "train": options.get_training_parser,
    "validate": options.get_validation_parser,
    "generate": options.get_generation_parser,
    "interactive": options.get_interactive_generation_parser,
}
TASKS = [TRANSLATION, PREORDERING]


def parse_command_line(command, flags, parser=None):
    """Parse a command line whose dataset does not exist, so that no work can start."""
    parser = parser or PARSERS[command]()
    if command == "generate":  # As its `cli_main` does.
        parser.add_argument("--arch", default="wav2vec2")
    required = "--arch reorder_small" if command == "train" else "--path model.pt"
    return options.parse_args_and_arch(parser, ["absent", *required.split(), *flags.split()])


@cache
def get_actions(command, flags=TRANSLATION):
    """Return the argparse action of each long flag, without its dashes."""
    parser = PARSERS[command]()
    parse_command_line(command, flags, parser)
    return {
        next(name[2:] for name in action.option_strings if name.startswith("--")): action
        for action in parser._actions
        if action.option_strings
    }


def format_non_default(flag, action):
    if action.nargs in (0, "?"):
        return f"--{flag}"
    choices = [choice for choice in action.choices or ["7"] if choice != action.default]
    return f"--{flag}={ {'lr-scheduler': 'cosine', 'arch': 'lstm'}.get(flag, choices[0]) }"


def flatten_cases(groups):
    return [(base, flags) for base, rows in groups.items() for flags in rows]


def test_every_flag_is_tested_or_rejected():
    variants = ["--arch reorder_lstm", "--arch reorder_pairs"]
    variants += [f"--optimizer {name}" for name in table.SUPPORTED_CLASSES["optimizer"]]
    variants += [
        f"--max-update 1 --lr-scheduler {name}" + " --max-lr 1" * (name == "triangular")
        for name in table.SUPPORTED_CLASSES["lr_scheduler"]
    ]
    flags = {flag for flags in variants for flag in get_actions("train", f"{PREORDERING} {flags}")}
    flags |= {*get_actions("validate", PREORDERING), *get_actions("interactive", PREORDERING)}
    flags |= {flag for flag in get_actions("generate", f"{PREORDERING}") if flag in flags}
    sources = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("*flag*.py"))
    tested = set(re.findall(r"--([a-z0-9-]+)", sources))
    task_flags = set(get_actions("validate", PREORDERING)) - set(
        get_actions("validate", "--task translation")
    )
    classified = {*tested, *task_flags, *table.UNSUPPORTED_FLAGS, *table.REQUIRED_MODULES}
    assert len(flags) > 300
    assert flags - classified - {*table.REQUIRED_FLAGS, "help"} == set()


@pytest.mark.parametrize("flag", table.UNSUPPORTED_FLAGS)
def test_unsupported_flag_is_rejected(flag):
    defining_flags = {"anneal-eps": " --optimizer adadelta", "log-keys": " --arch reorder_pairs"}
    base = PREORDERING + defining_flags.get(flag, "")
    command = "train" if flag in get_actions("train", base) else "generate"
    action = get_actions(command, base)[flag]
    task = TASKS[len(flag) % 2] + base.removeprefix(PREORDERING)
    with pytest.raises(InputError, match=f"^--{flag} is not supported: "):
        parse_command_line(command, f"{task} {format_non_default(flag, action)}")


@pytest.mark.parametrize("flag", table.READING_COMMANDS)
def test_flag_of_another_command_is_rejected(flag):
    ignoring_commands = [name for name in PARSERS if name not in table.READING_COMMANDS[flag]]
    command = next(name for name in ignoring_commands if flag in get_actions(name))
    with pytest.raises(InputError, match=f"has no effect in fairseq-{command}"):
        parse_command_line(
            command, f"{TRANSLATION} {format_non_default(flag, get_actions(command)[flag])}"
        )


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("command", "flags", "message"), cases.REJECTED_COMMAND_LINES)
def test_invalid_command_line_is_rejected(task, command, flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_command_line(command, f"{task} {flags}")


@pytest.mark.parametrize(("setting", "module"), table.REQUIRED_MODULES.items())
def test_flag_is_rejected_without_its_module(monkeypatch, setting, module):
    monkeypatch.setattr("fairseq_reorder.plugins.options.validation.find_spec", lambda name: None)
    command = "generate" if " " in setting else "train"
    flags = (
        f"--{setting}"
        if " " in setting
        else format_non_default(setting, get_actions(command)[setting])
    )
    with pytest.raises(InputError, match=f"requires the module {module}"):
        parse_command_line(command, f"{TRANSLATION} {flags}")


def test_loss_weights_are_rejected_by_the_parser(capsys):
    with pytest.raises(SystemExit):
        parse_command_line(
            "train", f"{PREORDERING} --arch reorder_pairs --loss-weights {{'order':2}}"
        )
    assert "--loss-weights: invalid" in capsys.readouterr().err


def test_other_tasks_keep_their_flags():
    args = parse_command_line(
        "train", "--task translation --bpe characters --num-batch-buckets 2 --fp16"
    )
    assert (args.bpe, args.num_batch_buckets, args.fp16) == ("characters", 2, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bpe=sentencepiece", "--bpe is not supported"),
        ("--num-batch-buckets=4", "--num-batch-buckets is not supported"),
        ("--encoder-embed-dim=256", "to match --decoder-embed-dim"),
        ("--encoder-attention-heads=3", "divisible by num_heads"),
        ("--optimizer=adafactor --relative-step --warmup-init", "manual lr and relative_step"),
        ("--lr-scheduler=tri_stage", "please specify steps or phase_ratio"),
    ],
)
def test_run_rejects_flags_before_any_work(flags, message):
    with pytest.raises(InputError, match=message):
        find_unknown_training_flags(
            ["absent", "--arch=reorder_muon", *f"{TRANSLATION} {flags}".split()]
        )


@pytest.mark.parametrize(
    ("flags", "precision"),
    [
        ("--fp16", "auto"),
        ("--amp", "auto"),
        ("--memory-efficient-fp16", "auto"),
        ("--fp16 --precision float16", "float16"),
        ("--bf16", "bfloat16"),
        ("--memory-efficient-bf16", "bfloat16"),
    ],
)
def test_precision_flags_select_the_task_precision(flags, precision):
    args = parse_command_line("train", f"{TRANSLATION} {flags}")
    assert args.precision == precision
    assert not (args.fp16 or args.bf16 or args.amp or args.tpu or args.memory_efficient_fp16)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_bfloat16_training_keeps_float32_weights(workspace, optimizer):
    checkpoint = workspace.train(f"{TRANSLATION} {TRANSFORMER} --bf16 --optimizer {optimizer}")
    weights = load_weights(checkpoint)
    assert weights.isfinite().all()
    assert not torch.equal(weights, weights.bfloat16().float())


@pytest.mark.parametrize(("base", "flags"), flatten_cases(cases.WEIGHT_CHANGING_FLAGS))
def test_training_flag_changes_the_weights(workspace, base, flags):
    weights = load_weights(workspace.train(f"{base} {flags}"))
    assert weights.isfinite().all()
    assert not torch.equal(weights, load_weights(workspace.train_once(base)))


@pytest.mark.parametrize(("base", "flags"), flatten_cases(cases.WEIGHT_PRESERVING_FLAGS))
def test_training_flag_preserves_the_weights(workspace, base, flags):
    weights = load_weights(workspace.train(f"{base} {flags}"))
    torch.testing.assert_close(weights, load_weights(workspace.train_once(base)), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "flags",
    [
        "--arch fconv --encoder-layers [(16,3)] --decoder-layers [(16,3)]",
        "--arch lightconv --encoder-layers 1 --decoder-layers 1 --encoder-kernel-size-list [3] "
        "--decoder-kernel-size-list [3]",
    ],
)
def test_convolutional_model_trains_and_translates(workspace, flags):
    sizes = "--encoder-embed-dim 16 --decoder-embed-dim 16"
    checkpoint = workspace.train(f"{TRANSLATION} {flags} {sizes} --optimizer sgd")
    output = workspace.run("generate", f"{TRANSLATION} --path {checkpoint} --max-len-b 3")
    assert len(list(filter(None, get_lines(output, "D")))) == 12


@cache
def run_generate(workspace, flags=""):
    return workspace.run("generate", f"{TRANSLATION} --path {{baseline}} --max-len-b 12 {flags}")


@pytest.mark.parametrize("flags", cases.OUTPUT_CHANGING_FLAGS)
def test_generation_flag_changes_the_output(workspace, flags):
    output = run_generate(workspace, flags)
    assert get_lines(output, "H")
    assert all(get_lines(output, "H"))
    assert get_scored_hypotheses(output) != get_scored_hypotheses(run_generate(workspace))


@pytest.mark.parametrize("flags", cases.OUTPUT_PRESERVING_FLAGS)
def test_generation_flag_preserves_the_output(workspace, flags):
    assert get_lines(run_generate(workspace, flags), "H") == get_lines(run_generate(workspace), "H")


@pytest.mark.parametrize("flags", cases.SCORING_FLAGS)
def test_scoring_flag_changes_the_summary(workspace, flags):
    summary = run_generate(workspace, f"--quiet {flags}").splitlines()[-1]
    assert summary.startswith("Generate test")
    assert summary != run_generate(workspace).splitlines()[-1]


def get_scored_hypotheses(output):
    return sorted(line for line in output.splitlines() if line.startswith("H-"))
