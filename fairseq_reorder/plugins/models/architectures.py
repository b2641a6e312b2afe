"""Registers the architectures with fairseq, and makes each one's recipe the default."""

import argparse
from collections.abc import Callable
from typing import Any

from fairseq import options
from fairseq.models import ARCH_CONFIG_REGISTRY, register_model_architecture

from fairseq_reorder.plugins.models.recipes import ARCHITECTURES, Architecture


def register_architectures() -> None:
    """Register each entry of `ARCHITECTURES`, and patch the parser to apply its recipe."""
    for name, architecture in ARCHITECTURES.items():
        register_model_architecture(architecture.model, name)(_build_default_setter(architecture))
    options.parse_args_and_arch = _add_recipe_defaults(options.parse_args_and_arch)


def _build_default_setter(architecture: Architecture) -> Callable[[argparse.Namespace], None]:
    def set_model_defaults(args: argparse.Namespace) -> None:
        for key, value in architecture.shape.items():
            if getattr(args, key, None) is None:
                setattr(args, key, value)
        if architecture.shape:
            ARCH_CONFIG_REGISTRY[architecture.model](args)

    return set_model_defaults


def _add_recipe_defaults(parse: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `parse` so that the recipe of `--arch` supplies the parser's defaults.

    An architecture function cannot do this, because it runs after the optimizer is selected.
    """

    def parse_with_recipe(
        parser: argparse.ArgumentParser,
        input_args: list[str] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        known_args, _ = parser.parse_known_args(input_args)
        architecture = ARCHITECTURES.get(getattr(known_args, "arch", ""))
        if architecture is None or not hasattr(known_args, "max_epoch"):
            return parse(parser, input_args, *args, **kwargs)
        defaults = dict(architecture.recipe)
        if not known_args.max_update:
            defaults["max_epoch"] = architecture.epochs
        modify_parser = kwargs.get("modify_parser")

        def set_recipe_defaults(parser: argparse.ArgumentParser) -> None:
            parser.set_defaults(**defaults)
            if modify_parser:
                modify_parser(parser)

        return parse(parser, input_args, *args, **kwargs | {"modify_parser": set_recipe_defaults})

    return parse_with_recipe
