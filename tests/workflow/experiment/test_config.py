"""Parsing, validating and planning an experiment, without training."""

from pathlib import Path

import pytest
from grammar import write_corpus

from fairseq_reorder.errors import ReorderError
from fairseq_reorder.workflow.experiment.config import read_experiment
from fairseq_reorder.workflow.experiment.corpus_size import CorpusSize
from fairseq_reorder.workflow.experiment.plan import Plan
from fairseq_reorder.workflow.experiment.runner import list_steps, run_experiment
from fairseq_reorder.workflow.experiment.systems.training_flags import build_training_flags

REQUIRED_KEYS = (
    "source: en\ntarget: xx\ndata: {train: train, valid: valid, test: test, tokenized: true}\n"
)
EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


@pytest.fixture
def write_config(tmp_path):
    write_corpus(tmp_path, {"train": 50, "valid": 5, "test": 5})

    def write_text(text):
        (tmp_path / "experiment.yaml").write_bytes(text.encode())
        return tmp_path / "experiment.yaml"

    return write_text


def plan_steps_by_title(path, gpu=False):
    return {step.title: step for step in Plan(*read_experiment(path), gpu).steps}


def find_changed_titles(before, after):
    return {
        title for title in after if title not in before or before[title].key != after[title].key
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (REQUIRED_KEYS + "sytems: [osm]", "unknown key 'sytems'; did you mean systems?"),
        (
            REQUIRED_KEYS.replace("tokenized", "tokenised"),
            "'tokenised' in data; did you mean tokenized?",
        ),
        (REQUIRED_KEYS.replace("target", "traget"), "did you mean target?"),
        (
            REQUIRED_KEYS + "systems: [baseline, lexero]",
            "systems[2]: unknown system 'lexero'; did you mean lexreo?",
        ),
        (REQUIRED_KEYS + "systems: [rules-en-jp]", "did you mean rules-en-ja?"),
        (REQUIRED_KEYS + "systems: [{name: osm, decode: {baem: 2}}]", "did you mean beam?"),
        (REQUIRED_KEYS + "systems: [{osm: {tags: source}}]", "expected a system name"),
        (REQUIRED_KEYS + "systems: [{name: ../up, system: osm}]", "systems[1].name"),
        (REQUIRED_KEYS + "systems: [{name: baseline, system: oracle-osm}]", "another system"),
        (REQUIRED_KEYS + "systems: [{name: osm, parser: bllip}]", "systems[1]: osm has no rules"),
        (
            REQUIRED_KEYS + "systems: [osm, {name: learned, stage1: {lr: 1}}]",
            "systems[2]: learned trains no",
        ),
        (REQUIRED_KEYS + "systems: [{name: lex, tags: source}]", "lex has no tags"),
        (REQUIRED_KEYS + "systems: [{name: rules-en-ja, parser: spicy}]", "unknown parser"),
        (REQUIRED_KEYS + "systems: [rules]", "require each other"),
        (REQUIRED_KEYS + "systems: [osm, osm]", "systems: duplicate value 'osm'"),
        (REQUIRED_KEYS + "systems: []", "at least 1"),
        (REQUIRED_KEYS + "seeds: [1, 1]", "seeds: duplicate value '1'"),
        (REQUIRED_KEYS + "max_updates: 0", "max_updates: input should be greater"),
        (REQUIRED_KEYS + "max_updates: 5\nmax_updates: 6", "line 5: found duplicate key"),
        (REQUIRED_KEYS + "decode:\n\tbeam: 2", "line 5: YAML requires spaces here"),
        (REQUIRED_KEYS + "decode: 5", "decode must be a mapping with the keys beam"),
        (REQUIRED_KEYS + "train: {dropuot: 0.3}", "did you mean dropout?"),
        (REQUIRED_KEYS + "train: {dropout: lots}", "invalid float value"),
        (REQUIRED_KEYS + "train: {lr: [1, 2]}", "train.lr must be a number"),
        (REQUIRED_KEYS + "train: {max_update: 5}", "max_updates sets it"),
        (REQUIRED_KEYS + "train: {arch: reorder_smal}", "did you mean reorder_small?"),
        (REQUIRED_KEYS + "train: {update-freq: '1,8'}", "update-freq must be a positive integer"),
        (REQUIRED_KEYS + "train: {max-tokens: 0}", "max-tokens must be a positive integer"),
        (REQUIRED_KEYS + "train: {batch-size: 8, max_sentences: 9}", "duplicate flag 'batch-size'"),
        (REQUIRED_KEYS + "train: {coverage: 0.2}", "decode.coverage sets it"),
        (REQUIRED_KEYS + "train: {reset-optimizer: true}", "`run` sets it"),
        (REQUIRED_KEYS + "train: {store-ema: true}", "store-ema has no effect"),
        (REQUIRED_KEYS + "train: {finetune-from-model: absent.pt}", "cannot find the file"),
        (REQUIRED_KEYS + "bidirectional: 0.3", "bidirectional needs a system without preordering"),
        (REQUIRED_KEYS + "checkpoint_metric: bleu\ntrain: {eval-bleu: false}", "conflicts"),
        (
            REQUIRED_KEYS.replace("tokenized: true", "target_language: korean!"),
            "not a language code",
        ),
        (
            REQUIRED_KEYS.replace("tokenized: true", "source_language: deu")
            + "systems: [rules-en-ja]",
            "reorders English, but the source is deu",
        ),
        (REQUIRED_KEYS + "time_limit_hours: 0", "time_limit_hours: input should be greater"),
        (REQUIRED_KEYS + "x: !!python/object/apply:os.getcwd []", "line 4"),
        (REQUIRED_KEYS.replace("test: test", "test: absent"), "cannot find"),
        (
            REQUIRED_KEYS.replace("source: en", "source: xx").replace("target: xx", "target: en")
            + "systems: [rules-en-de]",
            "reorders English",
        ),
        ("source: en\ntarget: xx", "the key data is missing"),
        ("", "not an experiment file"),
    ],
)
def test_invalid_experiment_is_rejected_before_any_work(write_config, tmp_path, text, message):
    with pytest.raises(ReorderError) as error:
        run_experiment(write_config(text), tmp_path / "out")
    assert message in str(error.value)
    assert str(error.value).count("\n") <= 1
    assert not (tmp_path / "out").exists()


def test_equivalent_yaml_with_bom_and_crlf_gives_the_same_steps(write_config):
    expected = plan_steps_by_title(
        write_config(
            REQUIRED_KEYS + "systems: [osm]\nseeds: [2]\ntrain: {max-tokens: 900, lr: 0.001}"
        )
    )
    text = (
        REQUIRED_KEYS.replace("true", "yes")
        + "systems: osm\nseeds: 2\ntrain: {max_tokens: 900, --lr: 1e-3}\n"
    )
    assert plan_steps_by_title(write_config("\ufeff" + text.replace("\n", "\r\n"))) == expected
    assert read_experiment(write_config(REQUIRED_KEYS.replace("xx", "no")))[0].target == "no"


def test_systems_share_identical_training_steps(write_config):
    planned = plan_steps_by_title(
        write_config(
            REQUIRED_KEYS
            + "systems: [lex, learned, oracle-lex, {name: wide, system: lex, decode: {beam: 9}}]"
        )
    )
    assert [title for title in planned if title.startswith("Train")] == [
        "Train stage 1 of lex, seed 1",
        "Train the translation model of lex, seed 1",
        "Train the learned preorderer, seed 1",
    ]


def test_change_invalidates_only_dependent_steps(write_config, tmp_path):
    config_text = REQUIRED_KEYS + "systems: [baseline, osm]\n"
    before = plan_steps_by_title(write_config(config_text))
    report = {"Score the systems and write the report"}
    osm = {"Build osm, seed 1", "Translate the test set with osm, seed 1"}
    assert find_changed_titles(
        before, plan_steps_by_title(write_config(config_text + "stage1: {dropout: 0.3}"))
    ) == {
        "Train stage 1 of osm, seed 1",
        *osm,
        *report,
    }
    small_beam_config = REQUIRED_KEYS + "systems: [baseline, {name: osm, decode: {beam: 2}}]"
    assert (
        find_changed_titles(before, plan_steps_by_title(write_config(small_beam_config)))
        == osm | report
    )

    (tmp_path / "train.en").touch()
    assert find_changed_titles(before, plan_steps_by_title(write_config(config_text))) == set()
    (tmp_path / "test.en").write_text("the fox sees the owl .\n" * 5)
    assert {
        title.split()[0]
        for title in find_changed_titles(before, plan_steps_by_title(write_config(config_text)))
    } == {
        "Prepare",
        "Translate",
        "Score",
    }
    (tmp_path / "train.en").write_text("the fox sees the owl .\n" * 50)
    assert find_changed_titles(before, plan_steps_by_title(write_config(config_text))) == set(
        before
    )


def test_included_rule_file_affects_the_step_keys(write_config, tmp_path):
    (tmp_path / "custom.rules").write_text("% include: part.rules\n")
    (tmp_path / "part.rules").write_text("VP=v < NP=n\n\nrelabel n X\n")
    path = write_config(
        REQUIRED_KEYS + "systems: [{name: custom, system: rules, rules: custom.rules}]"
    )
    before = plan_steps_by_title(path)
    (tmp_path / "part.rules").write_text("VP=v < NP=n\n\nrelabel n Y\n")
    assert find_changed_titles(before, plan_steps_by_title(path)) == set(before) - {
        "Prepare the corpus"
    }


def test_updates_and_global_batch_size_are_independent_of_process_count(write_config):
    path = write_config(
        REQUIRED_KEYS + "max_updates: 77\nsystems: [baseline, {name: osm, processes: 2}]"
    )
    training_steps = [
        step for step in plan_steps_by_title(path, gpu=True).values() if hasattr(step.job, "flags")
    ]
    assert {step.job.flags["max-update"] for step in training_steps} == {77}
    assert [step.resources.gpu for step in training_steps] == [1, 2, 2]
    assert [step.job.flags.get("max-tokens", 1536) for step in training_steps] == [1536, 768, 768]


@pytest.mark.parametrize(
    ("subwords", "updates", "user_flags", "dropout", "decay"),
    [
        (240_000, None, {}, 0.2, 0.2),
        (240_000, None, {"dropout": 0, "weight-decay": 0}, 0, 0),
        (240_000, 1500, {}, None, 0.2),
        (240_000, None, {"arch": "reorder_small"}, None, None),
        (576_000, None, {}, None, 0.1),
        (5_760_000, 6000, {}, None, 0.05),
    ],
)
def test_small_corpus_with_many_epochs_gets_stronger_regularization(
    subwords, updates, user_flags, dropout, decay
):
    flags = build_training_flags(
        user_flags, updates, 1, CorpusSize(subwords // 12, subwords), gpu=False
    )
    assert (flags.get("dropout"), flags.get("weight-decay")) == (dropout, decay)


def test_dry_run_lists_the_steps_and_writes_nothing(write_config, tmp_path, cli):
    lines = cli(
        "run", write_config(REQUIRED_KEYS), "--out", tmp_path / "out", "--dry-run"
    ).stdout.splitlines()
    assert len(lines) == 1 + 6 + 2 * 4 + 1
    assert lines[0].split(maxsplit=2) == ["to", "do", "Prepare the corpus"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["report.html", "systems"])
def test_user_file_in_the_output_directory_is_not_overwritten(write_config, tmp_path, name):
    (tmp_path / name).write_text("user content")
    with pytest.raises(ReorderError, match="was not written by `run`"):
        list_steps(write_config(REQUIRED_KEYS), tmp_path)
    assert (tmp_path / name).read_text() == "user content"


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_each_example_is_a_valid_experiment(example, tmp_path, monkeypatch):
    from fairseq_reorder.workflow.experiment import validation

    # Some examples name a spaCy model that the tests do not install.
    monkeypatch.setattr(validation, "find_spacy_model", str)
    monkeypatch.setattr("fairseq_reorder.syntax.parsers.models.find_spacy_model", str)
    experiment, _ = read_experiment(example)
    for language in (experiment.source, experiment.target):
        (tmp_path / f"text.{language}").write_text("a b c\n")
    data = experiment.data.model_validate(
        experiment.data.model_dump(exclude_unset=True)
        | dict.fromkeys(("train", "valid", "test"), "text")
    )
    plan = Plan(experiment.model_copy(update={"data": data}), tmp_path, gpu=False)
    validation.check_experiment(experiment, plan, plan.steps)
    assert len(plan.steps) > 2 * len(experiment.systems)
