"""Compares the searches on the optimized decoder with fairseq's own decoder and search."""

from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fairseq_reorder.plugins import registry  # noqa: F401

# isort: split
from fairseq.models.transformer import TransformerModel
from fairseq.sequence_generator import SequenceGenerator

from fairseq_reorder.data.manifest import MAX_JUMP_DEPTH
from fairseq_reorder.data.symbols import EOS, PAD, TAG_IDS, UNK
from fairseq_reorder.plugins.datasets.dictionary import StreamDictionary
from fairseq_reorder.plugins.generation import beam_search, fairseq_decoder, incremental_decoder
from fairseq_reorder.plugins.generation.permutation_search import PermutationGenerator
from fairseq_reorder.streams.tags import get_tag_tokens

VOCABULARY_SIZE, FIRST_WORD = 150, 100
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


class ToyDictionary(StreamDictionary):
    """Every fifth id is a non-final subword."""

    tag_ids = TAG_IDS

    def __init__(self):
        super().__init__()
        for symbol in ["<unk>@@", *get_tag_tokens(MAX_JUMP_DEPTH)]:
            self.add_symbol(symbol)
        while len(self) < VOCABULARY_SIZE:
            self.add_symbol(f"word{len(self)}")

    def find_word_continuations(self, ids):
        return (ids >= FIRST_WORD) & (ids % 5 == 0)

    def replace_extended_ids(self, ids):
        return ids.masked_fill(ids >= len(self), UNK)


DICTIONARY = ToyDictionary()


def build_model(seed=0, **overrides):
    torch.manual_seed(seed)
    sizes = {"layers": 2, "embed_dim": 16, "ffn_embed_dim": 24, "attention_heads": 2}
    args = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    task = SimpleNamespace(source_dictionary=DICTIONARY, target_dictionary=DICTIONARY)
    model = TransformerModel.build_model(Namespace(**args | overrides), task).requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    # EOS becomes probable in some contexts, so that the hypotheses differ in length.
    model.decoder.output_projection.weight[EOS] *= 3
    return model.eval()


def build_sample(lengths, max_id=VOCABULARY_SIZE, device="cpu"):
    rng = np.random.default_rng(0)
    source = torch.full((len(lengths), max(lengths) + 1), PAD)
    for row, length in enumerate(lengths):
        ids = rng.integers(FIRST_WORD, max_id, length)
        ids[-1:] = FIRST_WORD + 1  # A sentence ends with a complete word.
        source[row, -length - 1 :] = torch.tensor([*ids, EOS])
    source = source.to(device)
    return {"net_input": {"src_tokens": source, "src_lengths": source.ne(PAD).sum(1)}}


def assert_same_beams(actual, expected):
    assert list(map(len, actual)) == list(map(len, expected))
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=1e-4)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(incremental_decoder, "_CPU_CHUNK_LOGITS", 1)
    monkeypatch.setattr(incremental_decoder, "_MIN_CHUNK_ROWS", 16)
    monkeypatch.setattr(incremental_decoder, "_INITIAL_CACHE_STEPS", 2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model_count", "model_args", "search_args"),
    [
        (1, {}, {}),
        (1, {"encoder_normalize_before": True, "decoder_normalize_before": True}, {"beam_size": 1}),
        (1, {"encoder_learned_pos": True, "decoder_learned_pos": True}, {"min_len": 4}),
        (1, {"activation_fn": "gelu", "no_scale_embedding": True}, {"temperature": 0.7}),
        (1, {"encoder_embed_dim": 12, "encoder_attention_heads": 3}, {"unk_penalty": -3}),
        (1, {"share_all_embeddings": True}, {"len_penalty": 0.3, "max_len_a": 1, "max_len_b": 0}),
        (2, {}, {"normalize_scores": False, "beam_size": 12}),
    ],
)
def test_beam_search_matches_fairseq(monkeypatch, device, model_count, model_args, search_args):
    models = [build_model(seed, **model_args).to(device) for seed in range(model_count)]
    sample = build_sample([3, 9, 0, 1, 6, 9, 4, 2, 7], device=device)
    generator = SequenceGenerator(
        models, DICTIONARY, **{"beam_size": 4, "max_len_b": 20} | search_args
    )
    expected = generator.generate(models, sample)
    beam_search.install_optimized_search(generator)
    monkeypatch.setattr(generator, "_generate", None)
    assert_same_beams(generator.generate(models, sample, prefix_tokens=None), expected)


@pytest.mark.parametrize(
    ("model_args", "search_args", "options"),
    [
        ({"layernorm_embedding": True}, {}, {}),
        ({"activation_fn": "tanh"}, {}, {}),
        ({}, {"no_repeat_ngram_size": 2}, {}),
        ({}, {"match_source_len": True}, {}),
        ({}, {"beam_size": VOCABULARY_SIZE // 2}, {}),
        ({}, {}, {"prefix_tokens": torch.tensor([[FIRST_WORD]])}),
    ],
)
def test_unsupported_search_falls_back_to_fairseq(monkeypatch, model_args, search_args, options):
    models = [build_model(**model_args)]
    generator = SequenceGenerator(models, DICTIONARY, **search_args)
    beam_search.install_optimized_search(generator)
    monkeypatch.setattr(generator, "_generate", lambda *args, **kwargs: "fairseq's result")
    assert generator.generate(models, build_sample([3]), **options) == "fairseq's result"


def test_model_with_active_dropout_is_unsupported():
    model = build_model()
    assert fairseq_decoder.extract_weights([model])
    assert fairseq_decoder.extract_weights([model.train()]) is None
    model.eval().make_generation_fast_(retain_dropout=True)
    assert fairseq_decoder.extract_weights([model]) is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_beam_search_runs_in_half_precision(dtype):
    models, sample = [build_model()], build_sample([3, 5])
    generator = SequenceGenerator(models, DICTIONARY, beam_size=3, max_len_b=3)
    beam_search.install_optimized_search(generator)
    expected = [float(beam[0]["score"]) for beam in generator.generate(models, sample)]
    models[0].to(dtype)
    actual = [float(beam[0]["score"]) for beam in generator.generate(models, sample)]
    assert actual == pytest.approx(expected, abs=0.1)


def test_find_top_scores_matches_topk():
    torch.manual_seed(0)
    lprobs, scores = torch.randn(7, 3, 320), torch.randn(7, 3)
    lprobs[0, 0] = torch.nan
    sums, indices = (lprobs + scores[..., None]).nan_to_num(-torch.inf).flatten(1).topk(6)
    torch.testing.assert_close(
        beam_search.find_top_scores(lprobs, scores, 6), (sums, indices // 320, indices % 320)
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stream", ["lex", "osm"])
def test_permutation_search_matches_fairseq_decoder(monkeypatch, device, stream):
    models = [build_model().to(device)]
    models[0].make_generation_fast_()
    sample = build_sample([3, 0, 8, 1, 5, 2], VOCABULARY_SIZE + 10, device)
    generator = PermutationGenerator(models, DICTIONARY, stream, 4, 1)
    actual = generator.generate(models, sample)
    for source, beam in zip(sample["net_input"]["src_tokens"].tolist(), actual, strict=True):
        words = [index for index in beam[0]["tokens"].tolist() if index >= FIRST_WORD]
        assert sorted(words) == sorted(index for index in source if index >= FIRST_WORD)
    monkeypatch.setattr(fairseq_decoder, "extract_weights", lambda models: None)
    assert_same_beams(actual, generator.generate(models, sample))
