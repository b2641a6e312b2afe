import json
import random

import numpy as np
import pytest

from fairseq_reorder.alignment.aligner import Aligner
from fairseq_reorder.errors import FormatError, InputError
from fairseq_reorder.lm.file_scoring import tune_on_files, write_rescored_output
from fairseq_reorder.lm.hypotheses import Hypothesis
from fairseq_reorder.lm.nbest.formats import read_nbest
from fairseq_reorder.lm.nbest.weights_file import load_weights, save_weights
from fairseq_reorder.lm.rescoring import Rescorer


def generate_nbest_lists(pairs, with_alignments=True):
    """Generate randomly ranked lists of the reference and up to four permutations of it."""
    rng, lists = random.Random(1), []
    for _, target, links in zip(*pairs, strict=True):
        words = [
            (word, link.split("-")[0])
            for word, link in zip(target.split(), links.split(), strict=True)
        ]
        orders = [words] + [rng.sample(words, len(words)) for _ in range(rng.randrange(1, 5))]
        rng.shuffle(orders)
        lists.append(
            [
                Hypothesis(
                    " ".join(word for word, _ in order),
                    -rank - rng.random(),
                    {"Translator0": rng.random()},
                    " ".join(f"{i}-{j}" for j, (_, i) in enumerate(order))
                    if with_alignments
                    else None,
                )
                for rank, order in enumerate(orders)
            ]
        )
    return lists


def format_moses_lines(lists):
    return [
        f"{sentence_id} ||| {hypothesis.tokens} ||| "
        f"Translator0= {hypothesis.features['Translator0']} ||| {hypothesis.score}"
        + (f" ||| {hypothesis.links}" if hypothesis.links else "")
        for sentence_id, hypotheses in enumerate(lists)
        for hypothesis in hypotheses
    ]


def compute_top1_accuracy(rescorer, pairs, lists):
    rankings = rescorer.rank(pairs[0], lists)
    best = [
        nbest_list[ranking.order[0]].tokens
        for nbest_list, ranking in zip(lists, rankings, strict=True)
    ]
    return np.mean(np.array(best) == pairs[1])


@pytest.fixture(scope="module")
def aligner(generate_pairs):
    return Aligner.train(*generate_pairs(300, 1)[:2], threads=1)


@pytest.fixture(scope="module")
def tuned_rescorer(model, generate_pairs):
    rescorer, valid = Rescorer([model]), generate_pairs(60, 2)
    rescorer.tune(valid[0], generate_nbest_lists(valid), valid[1])
    return rescorer


def test_model_outperforms_control_without_models(tuned_rescorer, generate_pairs):
    control, valid, test = Rescorer(), generate_pairs(60, 2), generate_pairs(80, 3)
    weights = control.tune(valid[0], generate_nbest_lists(valid, with_alignments=False), valid[1])
    assert list(json.loads(json.dumps(weights))) == ["score", "Translator0", "length"]
    assert compute_top1_accuracy(control, test, generate_nbest_lists(test)) < 0.6
    assert compute_top1_accuracy(tuned_rescorer, test, generate_nbest_lists(test)) > 0.95


def test_hypotheses_without_alignments_are_aligned(tuned_rescorer, aligner, generate_pairs):
    test = generate_pairs(80, 3)
    lists = generate_nbest_lists(test, with_alignments=False)
    with pytest.raises(InputError, match="no word alignments"):
        tuned_rescorer.rank(test[0], lists)
    lists[::2] = generate_nbest_lists(test)[::2]
    assert (
        compute_top1_accuracy(
            Rescorer(tuned_rescorer.models, aligner, tuned_rescorer.weights), test, lists
        )
        > 0.95
    )


def test_too_few_sentences_keep_decoder_ranking(model, generate_pairs):
    pairs = generate_pairs(5, 4)
    weights = Rescorer([model]).tune(pairs[0], generate_nbest_lists(pairs), pairs[1])
    assert {name: weight for name, weight in weights.items() if weight} == {"score": 1}


def test_noise_features_do_not_degrade_ranking():
    rng = np.random.default_rng(1)

    def generate_noisy_lists(count):
        return [
            [
                Hypothesis(
                    " ".join(["w"] * error_count + list("abcdefgh"[error_count:])),
                    rng.normal(-error_count),
                    {f"Noise{k}": value for k, value in enumerate(rng.normal(size=30))},
                )
                for error_count in range(5)
            ]
            for _ in range(count)
        ]

    rescorer, test_lists = Rescorer(), generate_noisy_lists(300)
    rescorer.tune([""] * 50, generate_noisy_lists(50), [" ".join("abcdefgh")] * 50)
    after = np.mean([ranking.order[0] for ranking in rescorer.rank([""] * 300, test_lists)])
    before = np.mean(
        [np.argmax([hypothesis.score for hypothesis in nbest_list]) for nbest_list in test_lists]
    )
    assert after < before + 0.05


def test_lowercase_hypotheses_are_tuned_against_lowercased_references(generate_pairs):
    source, target, _ = generate_pairs(40, 5)
    scores = np.random.default_rng(1).normal(size=40)
    lists = [
        [Hypothesis("x", score), Hypothesis(f"{line.lower()} . . .", 0)]
        for line, score in zip(target, scores, strict=True)
    ]
    cased = Rescorer().tune(source, lists, [f"{line} . . ." for line in target])
    assert cased == Rescorer().tune(source, lists, [f"{line.lower()} . . ." for line in target])
    assert cased["length"] > 0


def test_empty_lists_and_hypotheses_are_ranked(tuned_rescorer):
    empty = Hypothesis("", -1, {"Translator0": 0})
    assert [ranking.order for ranking in tuned_rescorer.rank(["", "n1"], [[], [empty, empty]])] == [
        [],
        [0, 1],
    ]
    assert tuned_rescorer.rank([""], [[]])[0].order == []


def test_mismatched_inputs_raise_input_error(tuned_rescorer, generate_pairs):
    pairs = generate_pairs(3, 6)
    lists = generate_nbest_lists(pairs)
    with pytest.raises(InputError, match="other models"):
        Rescorer(weights=tuned_rescorer.weights).rank(pairs[0], lists)
    with pytest.raises(InputError, match="other models"):
        Rescorer(tuned_rescorer.models, weights={"score": 1}).rank(pairs[0], lists)
    with pytest.raises(InputError, match="no weights"):
        Rescorer().rank(pairs[0], lists)
    with pytest.raises(InputError, match="one n-best list for each"):
        tuned_rescorer.rank(pairs[0], lists[:2])
    with pytest.raises(InputError, match="not finite"):
        tuned_rescorer.rank(["n1"], [[Hypothesis("Tn1", float("nan"))]])


def test_weights_file_is_versioned(tuned_rescorer, tmp_path, write_lines):
    save_weights(tmp_path / "w", tuned_rescorer.weights)
    assert load_weights(tmp_path / "w") == tuned_rescorer.weights
    version_1_json = (
        '{"kind": "rescoring weights", "version": 1, "weights": {"score": 1, "osm0": 0.5}}'
    )
    assert load_weights(write_lines("w", [version_1_json])) == {"score": 1, "osm0": 0.5}
    for invalid_content in (
        "[]",
        "text",
        version_1_json.replace("0.5", "NaN"),
        version_1_json.replace(": 1,", ": 2,", 1),
    ):
        with pytest.raises(FormatError):
            load_weights(write_lines("w", [invalid_content]))


def test_reranked_nbest_file_round_trips(tuned_rescorer, generate_pairs, write_lines, tmp_path):
    pairs = generate_pairs(20, 7)
    source, nbest = (
        write_lines("source", pairs[0]),
        write_lines("list", format_moses_lines(generate_nbest_lists(pairs))),
    )
    write_rescored_output(tuned_rescorer, source, nbest, tmp_path / "best")
    write_rescored_output(tuned_rescorer, source, nbest, tmp_path / "reranked", write_nbest=True)
    before, after = list(read_nbest(nbest)), list(read_nbest(tmp_path / "reranked"))
    best = (tmp_path / "best").read_text().splitlines()
    assert [parsed_list.entries[0].translation for parsed_list in after] == best
    for old, new in zip(before, after, strict=True):
        hypotheses = [entry.hypothesis for entry in new.entries]
        assert sorted((hypothesis.tokens, hypothesis.links) for hypothesis in hypotheses) == sorted(
            (entry.hypothesis.tokens, entry.hypothesis.links) for entry in old.entries
        )
        assert hypotheses == sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)
        for hypothesis in hypotheses:
            assert hypothesis.features["length"] == len(hypothesis.tokens.split())
            assert hypothesis.features["osm0"] < 1


def test_output_has_one_line_per_source_line(write_lines, tmp_path):
    control = Rescorer(weights={"score": 1, "length": 2})
    lines = ["H-2\t-1\tc", "D-2\t-1\tC", "H-2\t-2\tc .", "D-2\t-2\tC.", "H-0\t-1\ta |||"]
    write_rescored_output(
        control,
        write_lines("source", ["a", "", "c", ""]),
        write_lines("list", lines),
        tmp_path / "o",
    )
    assert (tmp_path / "o").read_text() == "a |||\n\nC.\n\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["a b"], "has a sentence 1"),
        (["a b", "c", "d"], "no sentence 2"),
        (["a", "c"], "out of range"),
    ],
)
def test_nbest_file_for_other_source_raises_input_error(write_lines, tmp_path, source, message):
    nbest = write_lines("list", ["0 ||| x ||| ||| 0 ||| 1-0", "1 ||| y ||| ||| 0 ||| 0-0"])
    control, source = Rescorer(weights={"score": 1, "length": 0}), write_lines("source", source)
    with pytest.raises(InputError, match=message):
        write_rescored_output(control, source, nbest, tmp_path / "o")
    with pytest.raises(InputError, match=message):
        tune_on_files(control, source, nbest, source)
    assert not (tmp_path / "o").exists()


def test_rescore_command_tunes_and_reuses_weights(
    cli, model_file, aligner, generate_pairs, write_lines, tmp_path
):
    pairs = generate_pairs(40, 8)
    source, reference = write_lines("source", pairs[0]), write_lines("reference", pairs[1])
    nbest = write_lines(
        "list", format_moses_lines(generate_nbest_lists(pairs, with_alignments=False))
    )
    aligner.save(tmp_path / "aligner")
    command = (
        "lm",
        "rescore",
        source,
        nbest,
        "--model",
        model_file,
        "--aligner",
        tmp_path / "aligner",
    )
    tuning = cli(*command, "--valid", source, nbest, reference, "--save-weights", tmp_path / "w")
    assert "cross-validated" in tuning.stderr
    assert tuning.stdout.splitlines() == pairs[1]
    assert cli(*command, "--weights", tmp_path / "w").stdout == tuning.stdout
    assert "--valid" in cli(*command, fails=True).stderr
