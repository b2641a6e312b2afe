"""Collect and format the facts that the methods section of a paper needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import NamedTuple

from fairseq_reorder.data.layout import DatasetLayout
from fairseq_reorder.data.manifest import Manifest
from fairseq_reorder.workflow.report.inputs import ModelRole, Setting, TrainedModel, TrainingSetup
from fairseq_reorder.workflow.report.results import Methods, Results, SystemResults

_SUBWORD_PACKAGES = {"bpe": ["subword-nmt"], "sentencepiece": ["sentencepiece"], "none": []}
_SUBWORD_LABELS = {"bpe": "BPE", "sentencepiece": "SentencePiece", "none": "whole words"}
_SPLIT_LABELS = {"train": "training", "valid": "validation", "test": "test"}
_LABEL_PREFIXES: dict[ModelRole, str] = {"translator": "", "stage 1": "preorderer "}
_MODEL_FLAG_PREFIXES = "encoder-", "decoder-", "share-"
_GUIDE_FLAG_PREFIXES = "guide-", "diagonal-"
_DECODING_LABELS = {
    "beam": "beam size",
    "lenpen": "length penalty",
    "coverage": "coverage weight",
    "stage1_beam": "preorderer beam size",
    "free_running": "free-running preorderer",
    "ensemble_size": "ensemble size",
    "rescoring_models": "rescoring models",
}


class MethodsRow(NamedTuple):
    """A labelled fact, with the names of the systems for each of its values."""

    label: str
    values: dict[str, list[str]]  # The list is empty if the value applies to every system.


def collect_methods(manifest: Manifest, layout: DatasetLayout) -> Methods:
    """Collect the corpus sizes, preprocessing settings and package versions of an experiment."""
    settings = manifest.settings
    packages = ["fairseq-reorder", "sacrebleu", *_SUBWORD_PACKAGES[manifest.subword_type]]
    return Methods(
        versions={name: version(name) for name in packages},
        pairs={name: split.pairs for name, split in manifest.splits.items()},
        tokenized=settings.tokenized,
        lowercase=settings.lowercase,
        subwords=manifest.subword_type,
        merges=settings.merges,
        dictionary_size=len(layout.read_symbols(layout.source)),
        encoder=manifest.encoder,
    )


def build_methods_rows(results: Results) -> list[MethodsRow]:
    """Build a row for each recorded fact, grouping the systems that share a value."""
    if results.methods is None:
        return []
    systems_by_value: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for system in results.systems:
        seed_values = defaultdict(list)
        for label, value in _describe_system(system):
            seed_values[label].append(value)
        for label, values in seed_values.items():
            value = values[0] if len(set(values)) == 1 else f"by seed: {' / '.join(values)}"
            systems_by_value[label][value].append(system.label)
    rows = [MethodsRow(label, {value: []}) for label, value in _describe_corpus(results.methods)]
    rows += [
        MethodsRow(
            label,
            {value: names * (len(names) < len(results.systems)) for value, names in values.items()},
        )
        for label, values in systems_by_value.items()
    ]
    return [*rows, MethodsRow("report software", {_join_settings(results.methods.versions): []})]


def _describe_corpus(methods: Methods) -> Iterator[tuple[str, str]]:
    sizes = (f"{count:,} {_SPLIT_LABELS[split]}" for split, count in methods.pairs.items())
    yield "sentence pairs", ", ".join(sizes)
    text_type = "tokenized input" if methods.tokenized else "raw input"
    yield "text", f"{text_type}, {'lowercased' if methods.lowercase else 'cased'}"
    subwords = _SUBWORD_LABELS[methods.subwords]
    if methods.merges is not None:
        subwords += f", {methods.merges:,} {'merges' if methods.subwords == 'bpe' else 'pieces'}"
    yield "subwords", f"{subwords}; a joint dictionary of {methods.dictionary_size:,} symbols"
    if methods.encoder:
        yield "word alignment encoder", _join_settings(methods.encoder)


def _describe_system(system: SystemResults) -> Iterator[tuple[str, str]]:
    """Yield the label and value of each fact, once for each seed."""
    # An ensemble is a single run, and its description lists the seeds of its members.
    if "ensemble_size" not in (system.training[0].decoding or {}):
        yield "random seeds", ", ".join(str(run.seed) for run in system.training)
    for run in system.training:
        for model in run.models:
            for label, value in _describe_model(model):
                if value:
                    yield _LABEL_PREFIXES[model.role] + label, value
        for name, setting in (run.decoding or {}).items():
            if setting or name == "lenpen":
                yield _DECODING_LABELS[name], "yes" if setting is True else str(setting)


def _describe_model(model: TrainedModel) -> Iterator[tuple[str, str | None]]:
    if setup := model.setup:
        flags = {name: value for name, value in setup.flags.items() if value}
        dimensions = _pop_flags(flags, _MODEL_FLAG_PREFIXES)
        guided_losses = _pop_flags(flags, _GUIDE_FLAG_PREFIXES)
        yield "architecture", f"{setup.architecture}: {_join_settings(dimensions)}"
        yield "parameters", f"{setup.parameters:,}" if setup.parameters else None
        yield "training flags", _join_settings(flags)
        yield "guided alignment", _join_settings(guided_losses)
        yield "training precision", setup.precision
        yield "training hardware", _describe_hardware(setup)
        if setup.environment:
            yield "training software", _join_settings(setup.environment.versions)
    for label, settings in (model.phrase_settings or {}).items():
        yield label, _join_settings(settings)
    yield "updates", f"{model.updates:,}" if model.updates else None
    if setup and setup.checkpoint_updates:
        updates = ", ".join(map(str, setup.checkpoint_updates))
        is_averaged = len(setup.checkpoint_updates) > 1
        yield "checkpoint", f"average of updates {updates}" if is_averaged else f"update {updates}"


def _describe_hardware(setup: TrainingSetup) -> str:
    devices = [f"{setup.gpus.count(name)} × {name}" for name in dict.fromkeys(setup.gpus)]
    if environment := setup.environment:
        thread_unit = "thread" if environment.threads == 1 else "threads"
        devices.append(f"{environment.cpu} ({environment.threads} {thread_unit})")
    if not setup.gpus and (setup.processes or 1) > 1:
        devices.append(f"{setup.processes} processes")
    return ", ".join(devices)


def _pop_flags(flags: dict[str, Setting], prefixes: tuple[str, ...]) -> dict[str, Setting]:
    return {name: flags.pop(name) for name in sorted(flags) if name.startswith(prefixes)}


def _join_settings(settings: Mapping[str, Setting]) -> str:
    return ", ".join(
        name if value is True else f"{name} {value}" for name, value in settings.items()
    )
