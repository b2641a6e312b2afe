import csv
import json
import random
from collections import Counter

import pytest
from nltk.metrics.agreement import AnnotationTask
from scipy.stats import binomtest

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.human.preferences import (
    compute_agreement,
    compute_sign_test,
    score_sheets,
)

TEXTS = {
    "source": [f'=SUM({index}), "문장"; x' for index in range(40)],
    "first": [f"좋은 번역 {index}" if index < 30 else "same" for index in range(40)],
    "second": [f"-나쁜 번역 {index}" if index < 30 else "same" for index in range(40)],
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, cli):
    directory = tmp_path_factory.mktemp("human")
    for name, lines in TEXTS.items():
        (directory / name).write_text("\n".join(lines) + "\n")
    cli(*get_sheet_arguments(directory))
    return directory


def get_sheet_arguments(directory):
    systems = f"baseline={directory}/first", f"osm={directory}/second"
    outputs = "--key", directory / "key.json", "-o", directory / "sheet.csv"
    return "human", "sheet", directory / "source", *systems, *outputs, "--sample", 20


def read_sheet(directory):
    with open(directory / "sheet.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def fill_sheet(directory, name, get_label, delimiter=",", title_rows=()):
    header, *rows = read_sheet(directory)
    with open(directory / name, "w", newline="") as file:
        rows = [[*row[:-1], get_label(row)] for row in reversed(rows)]
        csv.writer(file, delimiter=delimiter).writerows([*title_rows, header, *rows, []])
    return directory / name


def prefer_first(row):
    return "A" if row[2].startswith("좋은") else " b"


def test_sheet_is_blind_balanced_and_free_of_formulas(workspace):
    header, *rows = read_sheet(workspace)
    assert header == ["id", "source", "A", "B", "better"]
    assert Counter(map(prefer_first, rows)) == {"A": 10, " b": 10}
    cells = [cell for row in rows for cell in row]
    assert not any(cell.startswith(("=", "-")) or cell in ("osm", "same") for cell in cells)
    lines = [
        item["line"] for item in json.loads((workspace / "key.json").read_text())["items"].values()
    ]
    assert lines != sorted(lines)


def test_existing_sheet_is_not_overwritten(workspace, cli):
    assert "exists" in cli(*get_sheet_arguments(workspace), fails=True).stderr


def test_preferences_are_mapped_back_to_the_systems(workspace, cli):
    first = fill_sheet(workspace, "1.csv", prefer_first, ";", [["Judge 1"], []])
    second = fill_sheet(
        workspace, "2.csv", lambda row: "Ｔｉｅ." if row[2][0] == "좋" else "", "\t"
    )
    evaluation = score_sheets(workspace / "key.json", [first, second])
    counts = [(judge.wins, judge.ties) for judge in evaluation.judges.values()]
    assert counts == [((20, 0), 0), ((0, 0), 10)]
    assert evaluation.majority.p_value == 2 / 2**20
    assert (evaluation.agreement, evaluation.identical_count) == (0, 10)
    output = cli("human", "score", workspace / "key.json", first, second).stdout
    assert output.startswith("baseline is significantly preferred.")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",A\n", ",C\n", r"line \d+: expected A, B or tie"),
        ("\ns", "\nx", "not in this sheet key"),
        ("better", "verdict", "no header"),
    ],
)
def test_invalid_sheet_is_rejected_with_the_cause(workspace, old, new, message):
    path = fill_sheet(workspace, "invalid.csv", prefer_first)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        score_sheets(workspace / "key.json", [path])


@pytest.mark.parametrize("seed", range(5))
def test_statistics_match_scipy_and_nltk(seed):
    generator = random.Random(seed)
    wins = generator.randint(0, 30), generator.randint(1, 30)
    assert compute_sign_test(*wins) == pytest.approx(binomtest(wins[0], sum(wins)).pvalue)
    labels = [generator.choices(range(3), k=generator.randint(1, 4)) for _ in range(30)]
    data = [
        (judge, item, label) for item, row in enumerate(labels) for judge, label in enumerate(row)
    ]
    assert compute_agreement(map(Counter, labels))[1] == pytest.approx(AnnotationTask(data).alpha())


def test_sign_test_of_a_large_sheet_matches_scipy():
    assert compute_sign_test(24_800, 25_200) == pytest.approx(binomtest(24_800, 50_000).pvalue)
