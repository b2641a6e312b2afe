"""Plans the preorderers that neural and phrase-based systems share."""

from fairseq_reorder.data.layout import MANIFEST_FILE_NAME
from fairseq_reorder.syntax.parsers.protocol import DEFAULT_PARSER
from fairseq_reorder.syntax.rule_sets import find_rules
from fairseq_reorder.syntax.tsurgeon.script import Script, inline_includes
from fairseq_reorder.workflow.experiment.jobs.data import DATASET_DIRECTORY, ApplyRules
from fairseq_reorder.workflow.experiment.jobs.training import MODEL_FILE, TrainPreorderer
from fairseq_reorder.workflow.experiment.schema import SystemEntry
from fairseq_reorder.workflow.experiment.steps import Step, compute_digest
from fairseq_reorder.workflow.experiment.systems.plan_builder import PlanBuilder


def add_learned_preorderer_step(plan: PlanBuilder, entry: SystemEntry, seed: int) -> Step:
    """Add the step that trains the learned preorderer."""
    max_updates = plan.experiment.resolve_overrides(entry).max_updates
    encoder, revisions = plan.resolve_encoder(entry.encoder)
    return plan.add_step(
        f"Train the learned preorderer, seed {seed}",
        "preorderer",
        compute_digest(plan.train_key, seed, max_updates, *filter(None, [encoder]), *revisions),
        TrainPreorderer(
            data=plan.dataset_directory, seed=seed, updates=max_updates, encoder=encoder
        ),
        plan.estimator.estimate_model_step(240),
        [plan.prepare_step],
        cached_output=MODEL_FILE,
    )


def add_rules_step(plan: PlanBuilder, entry: SystemEntry) -> Step:
    """Add the step that preorders the dataset with the rules of `entry`."""
    path = find_rules(entry.definition.rules or plan.base_directory / str(entry.rules))
    Script.load(path)  # Reports syntax errors before any step runs.
    rules, parser = inline_includes(path), entry.parser or DEFAULT_PARSER
    return plan.add_step(
        f"Preorder the corpus for {entry.name}",
        "rules",
        compute_digest(plan.tuning_key, rules, parser),
        ApplyRules(data=plan.dataset_directory, rules=rules, parser=parser),
        plan.estimator.estimate_data_step(),
        [plan.prepare_step],
        cached_output=f"{DATASET_DIRECTORY}/{MANIFEST_FILE_NAME}",
    )
