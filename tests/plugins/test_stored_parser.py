"""A checkpoint must not select an untrusted parser for the user's text."""

from argparse import Namespace

import pytest
import torch
from flag_cases import TRANSLATION
from flag_fixtures import SHALLOW

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.patches.stored_parser import (
    mark_untrusted_parser,
    validate_parser_trust,
)

UNTRUSTED_PARSER = "https://parser.invalid"
REJECTION = f"would pass your text to the parser '{UNTRUSTED_PARSER}'"


class ParserRequestedError(Exception):
    """Raised in place of loading a parser, so that no test opens a connection."""


@pytest.fixture(autouse=True)
def mock_rule_loader(monkeypatch):
    def load_rules(path, parser, **kwargs):
        raise ParserRequestedError(parser)

    monkeypatch.setattr("fairseq_reorder.syntax.preorderer.RulePreorderer.load", load_rules)


@pytest.fixture
def write_checkpoint(workspace, tmp_path):
    """Return a function that writes a checkpoint with stored rules and further task options."""

    def write_with_options(**task_options):
        state = torch.load(workspace.train_once(f"{TRANSLATION} {SHALLOW} --order gold"))
        defaults = {"preorderer": "en-ja", "preorderer_parser": UNTRUSTED_PARSER}
        state["cfg"]["task"] |= defaults | task_options
        torch.save(state, tmp_path / "model.pt")
        return tmp_path / "model.pt"

    return write_with_options


def translate_with_hub(workspace, checkpoint, **overrides):
    from fairseq.models.transformer import TransformerModel

    model = TransformerModel.from_pretrained(
        str(checkpoint.parent), checkpoint.name, str(workspace.data), **overrides
    )
    return model.translate("the fox sees the owl .")


def test_from_pretrained_requires_naming_an_untrusted_parser(workspace, write_checkpoint):
    checkpoint = write_checkpoint()
    with pytest.raises(InputError, match=REJECTION):
        translate_with_hub(workspace, checkpoint)
    with pytest.raises(ParserRequestedError, match=f"^{UNTRUSTED_PARSER}$"):
        translate_with_hub(workspace, checkpoint, preorderer_parser=UNTRUSTED_PARSER)


def test_from_pretrained_accepts_a_stored_trusted_parser(workspace, write_checkpoint):
    with pytest.raises(ParserRequestedError, match=r"^bllip$"):
        translate_with_hub(workspace, write_checkpoint(preorderer_parser="bllip"))


def test_validate_requires_naming_an_untrusted_parser(workspace, write_checkpoint):
    flags = f"{TRANSLATION} --path {write_checkpoint(eval_bleu=True)} --batch-size 8"
    with pytest.raises(InputError, match=REJECTION):
        workspace.run("validate", flags)
    flags += f" --preorderer en-ja --preorderer-parser {UNTRUSTED_PARSER}"
    with pytest.raises(ParserRequestedError, match=f"^{UNTRUSTED_PARSER}$"):
        workspace.run("validate", flags)


def test_unused_stored_parser_is_ignored(workspace, write_checkpoint):
    workspace.run("validate", f"{TRANSLATION} --path {write_checkpoint()} --batch-size 8")


def test_parser_in_legacy_args_is_rejected():
    state = {"args": Namespace(preorderer_parser=UNTRUSTED_PARSER)}
    mark_untrusted_parser(state, None)
    with pytest.raises(InputError, match=REJECTION):
        validate_parser_trust(state["args"].preorderer_parser)
