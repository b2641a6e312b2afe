"""Checks the decoder against exhaustive search and against the whole-sentence scores."""

import random
import subprocess
import sys
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pytest
import torch

from fairseq_reorder.errors import InputError
from fairseq_reorder.lm.model import ReorderingModel, encode_pairs
from fairseq_reorder.lm.network import Network
from fairseq_reorder.lm.ngram.estimation import train_ngram_model
from fairseq_reorder.lm.ngram.operation_model import train_operation_model
from fairseq_reorder.lm.settings import ModelSettings
from fairseq_reorder.lm.symbols import SymbolTable
from fairseq_reorder.lm.word_classes import cluster_words
from fairseq_reorder.phrase_based.features.feed_forward import FeedForwardModel
from fairseq_reorder.phrase_based.search.decoder import Decoder, DecoderModels
from fairseq_reorder.phrase_based.search.settings import MAX_SEARCH_LIMIT, SearchSettings
from fairseq_reorder.phrase_based.training import train_phrase_table
from fairseq_reorder.streams import operations as op
from fairseq_reorder.streams.cepts import extract_contiguous_cepts
from fairseq_reorder.streams.extraction import build_target_order_sequences
from fairseq_reorder.streams.tags import GAP, STREAM_KINDS
from fairseq_reorder.text.ragged import Ragged

SOURCE_WORDS, TARGET_WORDS = list("abcde"), ["V", "W", "X", "猫", "<gap>"]
UNPRUNED = SearchSettings(3, *[MAX_SEARCH_LIMIT] * 4)


class Phrase(NamedTuple):
    start: int
    end: int
    words: list
    links: list
    scores: np.ndarray
    reordering_scores: np.ndarray
    is_unknown: bool


def generate_sentences(count, min_length, max_length, seed):
    rng = random.Random(seed)
    words = [*SOURCE_WORDS * 3, "ü"]
    return [rng.choices(words, k=rng.randint(min_length, max_length)) for _ in range(count)]


def generate_corpus(pair_count):
    """Generate random pairs with unaligned words and discontiguous cepts on both sides."""
    rng, rows = random.Random(1), []
    for _ in range(pair_count):
        source, target = (
            rng.choices(words, k=rng.randint(2, 4)) for words in (SOURCE_WORDS, TARGET_WORDS)
        )
        links = {(rng.randrange(len(source)), rng.randrange(len(target))) for _ in range(3)}
        rows.append((" ".join(source), " ".join(target), " ".join(f"{i}-{j}" for i, j in links)))
    return encode_pairs(*zip(*rows, strict=True))


def create_random_model(settings):
    symbols = SymbolTable(SOURCE_WORDS[1:], TARGET_WORDS[1:], False)
    width, hidden_width = settings.embedding_width, settings.hidden_width
    shapes = (
        (len(symbols), width),
        (settings.source_window + settings.target_context, width, hidden_width),
        (hidden_width,),
        (symbols.output_size, hidden_width),
        (symbols.output_size,),
    )
    generator = torch.Generator().manual_seed(1)
    parameters = (0.3 * torch.randn(shape, generator=generator) for shape in shapes)
    return ReorderingModel(settings, symbols, Network(*parameters))


@pytest.fixture(scope="module")
def torch_models():
    return {
        f"neural_{kind}": create_random_model(ModelSettings(kind, 1 + index, 3 - index, 5, 70))
        for index, kind in enumerate(STREAM_KINDS)
    }


@pytest.fixture(scope="module")
def models(torch_models, tmp_path_factory):
    corpus, vocabulary = generate_corpus(60)
    directory = tmp_path_factory.mktemp("networks")
    for name, model in torch_models.items():
        model.save(directory / name)
    classes = tuple(cluster_words(side, vocabulary, class_count=2) for side in corpus[:2])
    return DecoderModels(
        train_phrase_table(corpus, vocabulary, max_phrase_length=3, table_limit=3),
        train_ngram_model(corpus.target, vocabulary, order=3),
        train_operation_model(corpus, vocabulary, order=3),
        {"osm_classes": train_operation_model(corpus, vocabulary, order=4, classes=classes)},
        {name: FeedForwardModel.load(directory / name) for name in torch_models},
    )


def generate_weights(decoder, seed):
    rng = random.Random(seed)
    return {name: rng.uniform(-0.3, 1) for name in decoder.feature_names}


def list_phrases(table, sentence):
    spans = table.find_spans(table.vocabulary.encode([" ".join(sentence)], grow=False))
    vocabulary_words = table.vocabulary.get_words()
    for start, length in np.ndindex(spans.shape[:2]):
        pairs = table.get_pairs(np.arange(*spans[start, length]))
        for target, links, scores, reordering_scores in zip(*pairs[1:], strict=True):
            words = [vocabulary_words[word] for word in target]
            yield Phrase(start, start + length + 1, words, links, scores, reordering_scores, False)
        if length == 0 and not len(pairs.target):
            scores = np.zeros(4), table.default_reordering_scores
            yield Phrase(start, start + 1, [sentence[start]], [(0, 0)], *scores, True)


def enumerate_derivations(phrases, uncovered, limit, end=0):
    if not uncovered:
        yield []
    for phrase in phrases:
        span = set(range(phrase.start, phrase.end))
        if span <= uncovered and abs(phrase.start - end) <= limit:
            first_gap = min(uncovered)
            if phrase.start == first_gap or phrase.end - first_gap <= limit:
                for suffix in enumerate_derivations(phrases, uncovered - span, limit, phrase.end):
                    yield [phrase, *suffix]


def score_phrases(derivation):
    """Return the features that depend on the segmentation."""
    reordering, blocks, covered = np.zeros(8), [], {-1}
    for previous, phrase in pairwise([None, *derivation]):
        start, end = phrase[:2]
        top_start, top_end = blocks[-1] if blocks else (0, 0)
        backward = 0 if start == top_end else 1 if end == top_start else 2 + (start > top_end)
        reordering[backward] += phrase.reordering_scores[backward]
        if previous and start >= previous.end:
            forward = 7 if previous.end in covered else 4
        elif previous:
            forward = 6 if previous.start - 1 in covered else 5
        if previous:
            reordering[forward] += previous.reordering_scores[forward]
        covered |= set(range(start, end))
        while blocks and (blocks[-1][1] == start or blocks[-1][0] == end):
            top_start, top_end = blocks.pop()
            start, end = min(start, top_start), max(end, top_end)
        blocks.append((start, end))
    previous_ends = [0, *(phrase.end for phrase in derivation[:-1])]
    return {
        **{f"phrase_{k}": sum(phrase.scores[k] for phrase in derivation) for k in range(4)},
        **{f"reordering_{k}": score for k, score in enumerate(reordering)},
        "phrase_penalty": len(derivation),
        "unknown_words": sum(phrase.is_unknown for phrase in derivation),
        "distortion": -np.abs(np.subtract([p.start for p in derivation], previous_ends)).sum(),
    }


def count_gaps(entries, word_count):
    """Return the open gap and gap width counts of a sequence whose values are source positions."""
    further = iter(value for operation, value in entries if operation == op.FURTHER_SOURCE)
    covered, open_gap_count, gap_width, cept_start = [False] * word_count, 0, 0, None
    for operation, value in [*entries, (op.TARGET_ONLY, 0)]:
        if cept_start is not None and operation not in (op.FURTHER_SOURCE, op.SOURCE_ONLY):
            runs = [is_covered for is_covered, _ in groupby(covered)]
            open_gap_count += runs[:-1].count(False)
            gap_width += max(0, cept_start - [*covered, False].index(False))
            cept_start = None
        if operation in (op.FIRST_SOURCE, op.SOURCE_ONLY, op.CONTINUE_CEPT):
            covered[next(further) if operation == op.CONTINUE_CEPT else value] = True
        if operation == op.FIRST_SOURCE:
            cept_start = value
    return open_gap_count, gap_width


def score_sentence_pairs(models, torch_models, sentence, translations, links):
    """Return the features that depend only on the words and links, from `streams` and `lm`."""
    lines = [" ".join(sentence)] * len(translations), [" ".join(words) for words in translations]
    block, vocabulary = encode_pairs(*lines, links)
    sequences = build_target_order_sequences(block, vocabulary)
    rows = op.build_operation_sequences(
        block.source.compute_positions(), block.target, extract_contiguous_cepts(block, vocabulary)
    ).tolist()
    open_gaps, gap_widths = np.transpose([count_gaps(row, len(sentence)) for row in rows])
    language_model = models.language_model
    features = {
        "word_penalty": -block.target.lengths,
        "language_model": language_model.score_sentences(language_model.encode(lines[1])),
        "osm_gaps": [row.count([op.MOVE, GAP]) for row in rows],
        "osm_open_gaps": open_gaps,
        "osm_gap_width": gap_widths,
        "osm_deletions": [[entry[0] for entry in row].count(op.SOURCE_ONLY) for row in rows],
    }
    word_models = {"osm": models.operation_model} if models.operation_model else {}
    for name, model in (word_models | models.class_operation_models).items():
        tokens = Ragged(model.encode_operations(sequences, vocabulary), sequences.offsets)
        features[name] = model.ngram_model.score_sentences(tokens.filter_values(tokens.values >= 0))
    for name in models.neural_models:
        features[name] = torch_models[name].score(*lines, links, normalised=False)
    return features


def search_exhaustively(models, torch_models, sentence, weights, limit):
    """Return the score and the features of each translation's best derivation."""
    phrases = list(list_phrases(models.phrase_table, sentence))
    derivations = list(enumerate_derivations(phrases, set(range(len(sentence))), limit))
    translations, links = [[] for _ in derivations], [[] for _ in derivations]
    for derivation, words, row in zip(derivations, translations, links, strict=True):
        for phrase in derivation:
            row += [(phrase.start + i, len(words) + j) for i, j in phrase.links]
            words += phrase.words
    columns = score_sentence_pairs(
        models, torch_models, sentence, translations, Ragged.from_rows(links, width=2)
    )
    best = {}
    for index, derivation in enumerate(derivations):
        named = score_phrases(derivation) | {
            name: column[index] for name, column in columns.items()
        }
        features = [float(named[name]) for name in weights]
        key, score = tuple(translations[index]), np.dot(features, list(weights.values()))
        best[key] = max(best.get(key, (-np.inf,)), (score, features))
    return best


@pytest.mark.parametrize(("model_count", "limit"), [(2, 4), (3, 0), (3, 3), (5, 2), (5, 4)])
def test_search_equals_exhaustive_search(models, torch_models, model_count, limit):
    models = DecoderModels(*models[:model_count])
    decoder = Decoder(models, replace(UNPRUNED, distortion_limit=limit), threads=1)
    for seed, sentence in enumerate(generate_sentences(4, 3, 4, limit + model_count)):
        weights = generate_weights(decoder, seed)
        expected = search_exhaustively(models, torch_models, sentence, weights, limit)
        (nbest,) = decoder.decode([sentence], weights, nbest_size=300)
        expected_scores = sorted((score for score, _ in expected.values()), reverse=True)
        assert nbest.scores == pytest.approx(expected_scores[:300], abs=1e-3)
        assert len(set(map(tuple, nbest.translations))) == len(nbest.translations)
        found_scores, _ = zip(
            *(expected[tuple(words)] for words in nbest.translations), strict=True
        )
        assert nbest.scores == pytest.approx(found_scores, abs=1e-3)
        assert nbest.features[0] == pytest.approx(max(expected.values())[1], abs=1e-3)


@pytest.mark.parametrize("limit", [1, 6, 32])
def test_incremental_features_equal_whole_sentence_scores(models, torch_models, limit):
    decoder = Decoder(models, SearchSettings(limit, 40, 10, 20, 20), threads=1)
    sentences = [[], *generate_sentences(12, 1, 90, limit)]
    # Rewarding distortion fills the coverage mask with gaps.
    weights = generate_weights(decoder, limit) | {"distortion": -0.5}
    for sentence, nbest in zip(sentences, decoder.decode(sentences, weights, 10), strict=True):
        expected = score_sentence_pairs(models, torch_models, sentence, *nbest[:2])
        for name, values in expected.items():
            actual = nbest.features[:, decoder.feature_names.index(name)]
            assert actual == pytest.approx(values, abs=2e-3), name
        assert (np.diff(nbest.scores) < 1e-6).all()


def test_output_does_not_depend_on_threads_or_batch(models):
    sentences, settings = generate_sentences(30, 0, 15, 1), SearchSettings(5, 50, 10, 2, 20)

    def decode_sentences(batches, threads):
        decoder = Decoder(models, settings, threads)
        return [
            (nbest.translations, nbest.links.tolist(), nbest.features.tolist())
            for batch in batches
            for nbest in decoder.decode(batch, decoder.default_weights, 5)
        ]

    expected = decode_sentences([sentences], 1)
    assert decode_sentences([sentences], 4) == expected
    assert decode_sentences([[sentence] for sentence in sentences], 1) == expected


def test_unknown_words_are_copied(models):
    decoder = Decoder(models)
    copied, empty = decoder.decode([["مرحبا", "<s>"], []], decoder.default_weights, 5)
    assert sorted(zip(copied.translations, copied.links.tolist(), strict=True)) == [
        (["<s>", "مرحبا"], [[0, 1], [1, 0]]),
        (["مرحبا", "<s>"], [[0, 0], [1, 1]]),
    ]
    assert copied.features[:, decoder.feature_names.index("unknown_words")].tolist() == [2, 2]
    assert empty.translations == [[]]
    assert decoder.decode([[]], decoder.default_weights)[0].translations == [[]]
    assert decoder.decode([], decoder.default_weights) == []


def test_narrowest_search_completes_the_longest_sentence(models, torch_models):
    decoder = Decoder(models, SearchSettings(8, 1, 1, 20, 1))
    (sentence,) = generate_sentences(1, op.MAX_ALIGNED_WORDS, op.MAX_ALIGNED_WORDS, 1)
    (nbest,) = decoder.decode([sentence], generate_weights(decoder, 1))
    assert nbest.translations[0].count("ü") == sentence.count("ü")


def test_invalid_arguments_are_rejected(models, tmp_path):
    decoder = Decoder(models)
    weights = decoder.default_weights
    for arguments, message in [
        (([["a"]], {"distortion": 1}), "differ in: language_model"),
        (([["a"]], weights | {"osm": float("nan")}), r"osm \(nan\)"),
        (([["a"]], weights, 0), "nbest_size"),
        (([["a b"]], weights), "whitespace"),
        (([["a"] * 10_001], weights), "10001 words"),
    ]:
        with pytest.raises(InputError, match=message):
            decoder.decode(*arguments)
    with pytest.raises(InputError, match=r"distortion_limit \(33\)"):
        SearchSettings(distortion_limit=33)
    with pytest.raises(InputError, match="already in use"):
        Decoder(models._replace(neural_models={"osm": models.neural_models["neural_osm"]}))
    create_random_model(ModelSettings(hidden_width=2, reverse=True)).save(tmp_path / "reverse")
    with pytest.raises(InputError, match="without --reverse"):
        FeedForwardModel.load(tmp_path / "reverse")


def test_decoder_does_not_import_torch():
    program = (
        "import sys, fairseq_reorder.phrase_based.search.decoder; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
