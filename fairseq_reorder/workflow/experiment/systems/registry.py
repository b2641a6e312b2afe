"""The systems that an experiment can name. Add one in `get_system_definitions`."""

from typing import Any, NamedTuple, cast

from fairseq_reorder.data.layout import BASELINE_STREAM
from fairseq_reorder.phrase_based.model_directory import (
    CLASS_MODEL,
    TAG_MODEL,
    get_neural_model_name,
)
from fairseq_reorder.streams.tags import STREAM_KINDS
from fairseq_reorder.syntax.rule_sets import list_builtin_rule_sets
from fairseq_reorder.workflow.report.inputs import StreamName

# The systems that read their rules from the file in the `rules` key.
CUSTOM_RULES_SYSTEMS = "rules", "phrase-rules"
_TAG_DESCRIPTIONS = {"lex": "no tags", "lexreo": "lexicalized-reordering tags", "osm": "OSM tags"}


class SystemDefinition(NamedTuple):
    """A named system: its kind, and the parameters that distinguish it within that kind."""

    description: str  # Shown in the report.
    kind: str = "none"  # A key of `SYSTEM_KINDS`.
    stream: StreamName = "baseline"
    rules: str | None = None  # The name of a built-in rule set.
    flags: dict[str, Any] = {}  # noqa: RUF012  # Extra training flags of the translation model.
    decoding: dict[str, Any] = {}  # noqa: RUF012  # Defaults for the `decode` key.
    phrase_feature: str | None = None  # The name of a further component of a phrase-based model.


def get_system_definitions() -> dict[str, SystemDefinition]:
    """Return the definition of every system, by name."""
    systems = {BASELINE_STREAM: SystemDefinition("The original source order")}
    systems["recommended"] = SystemDefinition(
        "Guided alignment training, with coverage reranking",
        flags={"guide-attention": 0.2, "guide-order": 0.1, "guide-words": 0.3},
        decoding={"coverage": 0.25},
    )
    systems["control"] = systems["recommended"]._replace(
        description="As recommended, but on diagonal alignments, which carry no word order",
        flags=systems["recommended"].flags | {"diagonal-alignments": True},
    )
    for stream in cast(tuple[StreamName, ...], STREAM_KINDS):
        systems[stream] = SystemDefinition(
            f"Two stages, {_TAG_DESCRIPTIONS[stream]}", "sequence", stream
        )
        systems[f"oracle-{stream}"] = SystemDefinition(
            f"The reference word order, {_TAG_DESCRIPTIONS[stream]}", "oracle", stream
        )
    systems["learned"] = SystemDefinition("The learned preorderer", "learned", "lex")
    systems["rules"] = SystemDefinition("Custom rules", "rules", "lex")
    for name in list_builtin_rule_sets():
        systems[f"rules-{name}"] = SystemDefinition(f"The {name} rules", "rules", "lex", name)
    return systems | _get_phrase_based_definitions()


def _get_phrase_based_definitions() -> dict[str, SystemDefinition]:
    systems = {"phrase": SystemDefinition("Phrase-based, with the count-based OSM", "phrase")}
    features = {TAG_MODEL: "an OSM over tags", CLASS_MODEL: "an OSM over word classes"}
    features |= {get_neural_model_name(kind): f"the neural {kind} model" for kind in STREAM_KINDS}
    for feature, description in features.items():
        systems[f"phrase-{feature.replace('_', '-')}"] = SystemDefinition(
            f"Phrase-based, plus {description}", "phrase", phrase_feature=feature
        )
    systems["phrase-learned"] = SystemDefinition(
        "Phrase-based, after the learned preorderer", "phrase-learned", "lex"
    )
    systems["phrase-rules"] = SystemDefinition(
        "Phrase-based, after custom rules", "phrase-rules", "lex"
    )
    for name in list_builtin_rule_sets():
        systems[f"phrase-rules-{name}"] = SystemDefinition(
            f"Phrase-based, after the {name} rules", "phrase-rules", "lex", name
        )
    return systems
