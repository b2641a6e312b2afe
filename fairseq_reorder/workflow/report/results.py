"""The schema of `results.json`, from which the HTML report and terminal summary are rendered."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from fairseq_reorder.data.manifest import SplitRecord
from fairseq_reorder.evaluation.comparison_table import describe_attribution, format_comparison
from fairseq_reorder.evaluation.formatting.tables import TableFormat
from fairseq_reorder.evaluation.paper_tables import render_comparison, render_test_set_table
from fairseq_reorder.evaluation.records import Comparison, Gain, GainAttribution, SystemScores
from fairseq_reorder.serialization import read_versioned_json
from fairseq_reorder.text.reader import StrPath
from fairseq_reorder.text.writer import open_output
from fairseq_reorder.workflow.report.inputs import Setting, StreamName, TrainedModel


class OrderQuality(BaseModel):
    """The mean of `StreamScores` over seeds."""

    bleu: float
    word_bleu: float
    tau: float | None
    frs: float | None
    intact: float
    unchanged_tau: float | None = None  # Absent in version 1, whose `tau` is over all lines.


class Training(BaseModel):
    """The trained models and timings of one seed of a system."""

    seed: int
    models: list[TrainedModel]
    corpus_preordering_seconds: float
    preordering_seconds: float
    decoding_seconds: float
    decoding: dict[str, Setting] | None = None


class SystemResults(SystemScores):
    """A system's scores, preordering quality and training records."""

    description: str
    stream: StreamName
    order: OrderQuality | None
    training: list[Training]


class Group(BaseModel):
    """A subset of the test set, and each system's BLEU on it."""

    label: str
    sentences: int
    bleu: dict[str, float]
    gains: dict[str, Gain]


class AlignedText(BaseModel):
    """A reference or hypothesis, with its tokens and word alignment to the source."""

    text: str
    words: list[str]
    links: list[tuple[int, int]]
    chrf: float | None = None


class Example(BaseModel):
    """A test sentence with its reference, and the baseline's and one system's hypotheses."""

    system: str
    seed: int
    line: int  # One-based.
    source: str
    source_words: list[str]
    preordered: str | None
    reference: AlignedText
    baseline: AlignedText
    translation: AlignedText
    test_set: str | None = None  # Set if there are several; `line` then counts within this one.
    reordered: bool | None = None  # Whether the two hypotheses differ in word order.


class TestSetResults(Comparison):
    """The comparison of the systems on one of several named test sets."""

    __test__ = False  # Prevents collection by pytest.

    name: str


class Methods(BaseModel):
    """The facts for a methods section that all systems share."""

    versions: dict[str, str]  # On the machine that wrote the report.
    pairs: dict[str, int]  # By split.
    tokenized: bool
    lowercase: bool
    subwords: str
    merges: int | None
    dictionary_size: int
    encoder: dict[str, str | int] = {}  # The pretrained encoder of the word alignments, if any.


class Results(Comparison):
    """A comparison of an experiment's systems, with corpus statistics and analyses."""

    systems: Sequence[SystemResults]
    source: str
    target: str
    training_pairs: int
    unchanged_order: OrderQuality
    by_length: list[Group]
    by_reordering: list[Group]
    examples: list[Example]
    # Version 1 has none of the following.
    source_language: str | None = None
    target_language: str | None = None
    dropped_training_pairs: dict[str, int] | None = None  # By reason.
    unaligned_fraction: float | None = None  # Of the test set's source words.
    attribution: GainAttribution | None = None
    test_sets: list[TestSetResults] = Field(default_factory=list)  # Empty if there is only one.
    methods: Methods | None = None


def describe_dropped_pairs(results: Results) -> list[str]:
    """Describe the dropped training pairs in one line, or in none if none were dropped."""
    if not (dropped := results.dropped_training_pairs):
        return []
    count = sum(dropped.values())
    reasons = SplitRecord(pairs=results.training_pairs, dropped=dropped, inputs={}).format_dropped()
    return [f"Dropped {count:,} of {count + results.training_pairs:,} training pairs: {reasons}."]


def describe_test_sets(results: Results) -> list[str]:
    """State in one line that the verdict pools the test sets, or in none if there is only one."""
    if not results.test_sets:
        return []
    return [f"The summary is computed on the {len(results.test_sets)} test sets concatenated."]


def render_results_table(results: Results, table_format: TableFormat) -> list[str]:
    """Render a table with a column for each test set, or for each metric if there is one set."""
    if results.test_sets:
        test_sets = {test_set.name: test_set for test_set in results.test_sets}
        return render_test_set_table(test_sets, table_format)
    return render_comparison(results, table_format)


def read_results(path: StrPath) -> Results:
    """Read `results.json`. Raises `FormatError` if it is corrupt or from a newer version."""
    return read_versioned_json(path, Results, "run")


def print_results(results_json: StrPath) -> None:
    """Print the summary and score tables of the file `results_json` to standard output."""
    results = read_results(results_json)
    notes = describe_attribution(results.attribution) if results.attribution else []
    notes += describe_test_sets(results) + describe_dropped_pairs(results)
    with open_output(None) as writer:
        writer.write_lines(format_comparison(results, notes))
        if results.test_sets:
            writer.write_lines(["", *render_results_table(results, "text")])
