"""Tests of scoring against several references."""

import random

import pytest
from sacrebleu.metrics import BLEU, CHRF, TER

from fairseq_reorder.errors import InputError
from fairseq_reorder.evaluation.comparison import System, compare_translations
from fairseq_reorder.evaluation.translation_scores import TranslationScorer


def compute_scores(references, hypotheses, scorer):
    counts = scorer.compute_statistics(references[0], [hypotheses], extra_references=references[1:])
    return {name: float(metric(counts[0].sum(axis=0))) for name, metric in scorer.metrics.items()}


@pytest.mark.parametrize(("language", "tokenizer"), [("en", "13a"), ("th", "char")])
def test_scores_and_signatures_match_sacrebleu(language, tokenizer):
    rng, scorer = random.Random(1), TranslationScorer(language)
    metrics = {"BLEU": BLEU(tokenize=tokenizer), "chrF": CHRF()}
    metrics |= {"TER": TER()} if language == "en" else {"chrF with spaces": CHRF(whitespace=True)}
    words = ["a", "A", "b", "cat", "dog,", "猫"]
    for _ in range(200):
        sentence_count = rng.randint(1, 4)
        hypotheses, *references = (
            [" ".join(rng.choices(words, k=rng.randrange(9))) for _ in range(sentence_count)]
            for _ in range(rng.randint(3, 5))
        )
        scores = compute_scores(references, hypotheses, scorer)
        for name, metric in metrics.items():
            assert scores[name] == pytest.approx(metric.corpus_score(hypotheses, references).score)
    for name, metric in metrics.items():
        signature = scorer.get_signatures(len(references))[name]
        assert signature.startswith(f"{metric.get_signature()}|impl:")


def test_ribes_and_word_f_use_the_best_reference_of_each_sentence():
    scorer, hypotheses = TranslationScorer(), ["a b c d", "e f g", "h i"]
    references = [["a b c x y", "g z", ""], ["d c q r s t", "e f", "h i j"]]
    scores = compute_scores(references, hypotheses, scorer)
    expected = compute_scores([["a b c x y", "e f", "h i j"]], hypotheses, scorer)
    assert scores["RIBES"] == pytest.approx(expected["RIBES"])
    assert scores["word F"] == pytest.approx(100 * 2 * (3 + 2 + 2) / (9 + 10))


@pytest.mark.parametrize(
    ("extra_references", "message"),
    [
        ([["a"]], "2 hypotheses for 1 references"),
        ([["", " "]], "reference 2 contains only blank lines"),
        (["ab", "cd"], "reference 2 must be a list of lines"),
    ],
)
def test_invalid_extra_references_raise_input_error(extra_references, message):
    systems = [System("baseline", [["a", "b"]])]
    with pytest.raises(InputError, match=message):
        compare_translations(
            ["a", "b"], systems, TranslationScorer(), extra_references=extra_references
        )
