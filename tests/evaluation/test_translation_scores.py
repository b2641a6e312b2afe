"""Tests of the translation metrics against sacreBLEU and a naive RIBES implementation."""

import math
import random
import unicodedata
from importlib.metadata import version
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF, TER

from fairseq_reorder.errors import InputError, MissingExtraError
from fairseq_reorder.evaluation.translation_scores import (
    TranslationScorer,
    compute_brevity_penalty,
    resolve_scoring_language,
)
from fairseq_reorder.text.reader import read_lines

WORDS = ["a", "A", "b", "cat", "dog,", "it's", "é", "猫", "&amp;", "3.5", "\u2028", "\u00a0"]
IMPLEMENTATION = f"|impl:fairseq-reorder-{version('fairseq-reorder')}"
SENTENCES = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


def compute_scores(references, hypotheses, *language, **options):
    scorer = TranslationScorer(*language, **options)
    totals = scorer.compute_statistics(references, [hypotheses])[0].sum(axis=0)
    scores = {name: float(metric(totals)) for name, metric in scorer.metrics.items()}
    return scores | {"BP": float(compute_brevity_penalty(totals))}


def perturb_words(words, rng):
    words = [rng.choice(words) if rng.random() < 0.2 else word for word in words]
    for _ in range(rng.randrange(3)):
        a, b, c = sorted(rng.randint(0, len(words)) for _ in range(3))
        words[a:c] = words[b:c] + words[a:b]
    return [word for word in words if rng.random() > 0.1]


def find_ngram(ngram, words):
    return [start for start in range(len(words)) if words[start : start + len(ngram)] == ngram]


def align_word(index, hypothesis, reference):
    """Find the word by the shortest n-gram that is unique in both texts, left context first."""
    for width in range(len(hypothesis)):
        for start in (index - width, index):
            if 0 <= start < len(hypothesis) - width:
                ngram = hypothesis[start : start + width + 1]
                matches = find_ngram(ngram, reference)
                if len(matches) == len(find_ngram(ngram, hypothesis)) == 1:
                    return [matches[0] + index - start]
    return []


def compute_naive_ribes(hypothesis, reference):
    positions = [p for i in range(len(hypothesis)) for p in align_word(i, hypothesis, reference)]
    if len(positions) < min(2, len(reference)):
        return 0
    tau = fmean([a < b for a, b in combinations(positions, 2)] or [1])
    brevity = min(1, math.exp(1 - len(reference) / len(hypothesis)))
    return 100 * tau * (len(positions) / len(hypothesis)) ** 0.25 * brevity**0.1


def compute_expected_scores(references, hypotheses, *, lowercase=False, split_ter=False, **options):
    bleu = BLEU(lowercase=lowercase, force=True, **options)
    tokenized_hypotheses, tokenized_references = (
        [bleu.tokenizer((line.lower() if lowercase else line).rstrip()) for line in lines]
        for lines in (hypotheses, references)
    )
    result = bleu.corpus_score(hypotheses, [references])
    ter_inputs = (
        (tokenized_hypotheses, [tokenized_references]) if split_ter else (hypotheses, [references])
    )
    ribes = [
        compute_naive_ribes(h.split(), r.split())
        for h, r in zip(tokenized_hypotheses, tokenized_references, strict=True)
        if r.split()
    ]
    return {
        "BLEU": result.score,
        "chrF": CHRF(lowercase=lowercase).corpus_score(hypotheses, [references]).score,
        "TER": TER().corpus_score(*ter_inputs).score,
        "RIBES": fmean(ribes or [0]),
        "word F": 200 * result.counts[0] / max(result.sys_len + result.ref_len, 1),
        "BP": result.bp,
    }


@settings(max_examples=300)
@given(
    st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=3), st.booleans(), st.booleans()
)
def test_scores_match_sacrebleu_and_naive_ribes(pairs, tokenized, lowercase):
    references, hypotheses = map(list, zip(*pairs, strict=True))
    tokenize = "none" if tokenized else "13a"
    assert compute_scores(
        references, hypotheses, tokenized=tokenized, lowercase=lowercase
    ) == pytest.approx(
        compute_expected_scores(references, hypotheses, tokenize=tokenize, lowercase=lowercase)
    )


@settings(max_examples=300)
@given(st.text("a1.,-& \t\u3000", max_size=20))
def test_punctuation_tokenization_matches_sacrebleu(line):
    tokens = BLEU().tokenizer(line)
    assert compute_scores([f"x {tokens}"], [f"x {line}"])["word F"] == pytest.approx(
        compute_expected_scores([f"x {tokens}"], [f"x {line}"])["word F"]
    )


@pytest.mark.parametrize(
    ("length", "vocabulary_size", "hypothesis_length"),
    [(8, 2, 8), (20, 3, 20), (25, 30, 25), (40, 3, 40), (70, 500, 70), (130, 40, 2), (60, 40, 20)],
)
def test_ter_shift_limits_match_sacrebleu(length, vocabulary_size, hypothesis_length):
    rng = random.Random(length)
    for _ in range(max(120 // length - 1, 1)):
        words = [str(rng.randrange(vocabulary_size)) for _ in range(length)]
        pair = [" ".join(words)], [" ".join(perturb_words(words, rng)[-hypothesis_length:])]
        for texts in (pair, pair[::-1])[: 1 + (hypothesis_length < length)]:
            assert compute_scores(*texts) == pytest.approx(compute_expected_scores(*texts))


@pytest.mark.parametrize(
    ("language", "references", "hypotheses"),
    [
        (
            "ja",
            ["私は昨日その本を読みました。", "ありがとうございます"],
            ["私はその本を昨日読んだ。", "ありがとう"],
        ),
        ("zh", ["我昨天读了那本书。", "谢谢你的帮助"], ["昨天我读了这本书。", "谢谢你"]),
    ],
)
def test_unsegmented_text_is_tokenized_for_every_metric(language, references, hypotheses):
    scores = compute_scores(references, hypotheses, language)
    assert scores == pytest.approx(
        compute_expected_scores(references, hypotheses, trg_lang=language, split_ter=True)
    )
    assert scores["TER"] < 70 and scores["RIBES"] > 30 and scores["word F"] > 50
    for mismatched_scorer in (TranslationScorer("en"), TranslationScorer(language, tokenized=True)):
        with pytest.raises(InputError, match="--language ja"):
            mismatched_scorer.check_text(references[:1], "test")


@pytest.mark.parametrize(
    ("language", "options", "tokenizer"),
    [
        ("de", {}, "13a"),
        ("zh-TW", {}, "zh"),
        ("th", {}, "char"),
        ("tha", {}, "char"),
        ("khm_Khmr", {}, "char"),
        ("zho_Hans", {}, "zh"),
        ("pt-BR", {}, "13a"),
        ("jp", {}, "ja-mecab"),
        ("ja", {"segmentation": "characters"}, "char"),
        ("ja", {"tokenized": True}, "none"),
    ],
)
def test_signatures_extend_sacrebleu_with_implementation(language, options, tokenizer):
    signatures = TranslationScorer(language, lowercase=True, **options).signatures
    sacrebleu_metrics = BLEU(lowercase=True, tokenize=tokenizer), CHRF(lowercase=True), TER()
    for name, sacrebleu_metric in zip(("BLEU", "chrF", "TER"), sacrebleu_metrics, strict=True):
        sacrebleu_metric.corpus_score(["a"], [["a"]])
        tokenizer_prefix = f"{sacrebleu_metrics[0].tokenizer_signature}+"
        assert (
            signatures[name].replace(tokenizer_prefix, "")
            == f"{sacrebleu_metric.get_signature()}{IMPLEMENTATION}"
        )
    assert all(signature.endswith(IMPLEMENTATION) for signature in signatures.values())
    assert ("+tercom" in signatures["TER"]) == (tokenizer not in ("13a", "none"))


@settings(max_examples=200)
@given(st.lists(st.text("ab", max_size=9).map(" ".join), max_size=3))
def test_identical_text_has_ribes_100(lines):
    lines = ["", "word", *(f"{line} ." for line in lines)]
    assert compute_scores(lines, lines)["RIBES"] == pytest.approx(100)


def test_ribes_cannot_align_a_word_whose_every_context_repeats():
    assert compute_scores(["a a a"], ["a a a"])["RIBES"] == pytest.approx(100 * (2 / 3) ** 0.25)


@pytest.mark.parametrize("options", [{}, {"tokenized": True}, {"lowercase": True}])
def test_nfd_and_nfc_scores_are_equal(options):
    references, hypotheses = ["Tôi đã đọc cuốn sách ấy 한국"], ["Tôi đã đọc cuốn vở ấy 한국"]
    expected = compute_scores(references, hypotheses, "vi", **options)
    nfd_references, nfd_hypotheses = (
        [unicodedata.normalize("NFD", line)] for (line,) in (references, hypotheses)
    )
    assert compute_scores(nfd_references, hypotheses, "vi", **options) == expected
    assert compute_scores(references, nfd_hypotheses, "vi", **options) == expected


@pytest.mark.parametrize(
    ("code", "reference", "expected"),
    [
        ("kor_Hang", "text", "ko"),
        ("tgt", "나는 책을 읽었다.", "ko"),
        ("xx", "ฉันอ่านหนังสือ", "th"),
        ("xx", "text", "und"),
        ("", "ฉันอ่านหนังสือ", "th"),
        ("", "私は昨日その本を読みました。", "ja"),
        ("", "私 は 本 を 読む 。", "und"),
        ("", "나는 책을 읽었다.", "und"),
    ],
)
def test_language_is_detected_from_script_for_unknown_code(code, reference, expected):
    assert resolve_scoring_language(code, [reference]) == expected


def test_whitespace_chrf_matches_sacrebleu():
    references, hypotheses = ["ฉันอ่านหนังสือ ที่บ้าน"], ["ฉัน อ่าน หนังสือที่บ้าน"]
    sacrebleu_metric = CHRF(whitespace=True)
    scores = compute_scores(references, hypotheses, "th")
    assert scores["chrF"] == pytest.approx(100)
    assert scores["chrF with spaces"] == pytest.approx(
        sacrebleu_metric.corpus_score(hypotheses, [references]).score
    )
    assert (
        TranslationScorer("th").signatures["chrF with spaces"]
        == f"{sacrebleu_metric.get_signature()}{IMPLEMENTATION}"
    )


def test_missing_tokenizer_raises_missing_extra_error(monkeypatch):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ja_mecab.MeCab", None)
    with pytest.raises(MissingExtraError, match=r"\[ja\].*pip install .*fugashi"):
        TranslationScorer("ja")


def test_a_line_of_3000_words_is_scored():
    words = list(map(str, range(3000)))
    scores = compute_scores([" ".join(words)], [" ".join(words[5:10] + words[:5] + words[10:])])
    assert scores["TER"] == pytest.approx(100 / 3000)
    assert scores["RIBES"] == pytest.approx(100 - 100 * 25 / (3000 * 2999 / 2))


def test_line_count_mismatch_raises_input_error():
    with pytest.raises(InputError, match="2 hypotheses for 1 references"):
        compute_scores(["a"], ["a", "b"])


def test_multi30k_scores_match_sacrebleu_and_naive_ribes(shared):
    references = list(read_lines(shared / "data/multi30k-deen/valid.de.gz"))[:150]
    rng = random.Random(1)
    hypotheses = [" ".join(perturb_words(line.split(), rng)) for line in references]
    scores = compute_scores(references, hypotheses, "de")
    assert scores == pytest.approx(compute_expected_scores(references, hypotheses))
    assert np.all(np.array(list(scores.values())) > 0)
