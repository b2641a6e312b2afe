"""The attention patterns and the trainability of the structured initialization."""

from argparse import Namespace

import pytest
import torch

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins import registry  # noqa: F401
from fairseq_reorder.plugins.training.initialization import apply_structured_initialization

from fairseq.data import Dictionary  # isort: skip
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY  # isort: skip

DICTIONARY = Dictionary()
for number in range(100):
    DICTIONARY.add_symbol(str(number))
TASK = Namespace(source_dictionary=DICTIONARY, target_dictionary=DICTIONARY)
LENGTH = 24


def build_initialized_model(architecture, **overrides):
    torch.manual_seed(1)
    args = Namespace(**{"share_all_embeddings": True} | overrides)
    ARCH_CONFIG_REGISTRY[architecture](args)
    model = ARCH_MODEL_REGISTRY[architecture].build_model(args, TASK)
    apply_structured_initialization(model, args)
    return model.eval()


def run_model(model):
    source, target = torch.randint(4, len(DICTIONARY), (2, 16, LENGTH))
    return model(source, torch.full((len(source),), LENGTH), target)[0]


def find_peak_offsets(model, attention):
    """Return each head's most attended position, relative to a query in the middle."""
    inputs = {}
    attention.register_forward_pre_hook(
        lambda module, args, kwargs: inputs.update(kwargs), with_kwargs=True
    )
    run_model(model)
    query, keys = (
        projection(states).unflatten(-1, (attention.num_heads, -1))
        for projection, states in (
            (attention.q_proj, inputs["query"][LENGTH // 2]),
            (attention.k_proj, inputs["key"]),
        )
    )
    return (torch.einsum("bhd,sbhd->hs", query, keys).argmax(1) - LENGTH // 2).tolist()


@pytest.mark.parametrize("architecture", ["reorder_muon", "reorder_medium"])
def test_two_heads_attend_to_neighbors_and_to_the_diagonal(architecture):
    model = build_initialized_model(architecture)
    model.encoder.embed_tokens.weight.data.zero_()  # Leave only the positional embeddings.
    encoder_layer, decoder_layer = model.encoder.layers[-1], model.decoder.layers[0]
    assert find_peak_offsets(model, encoder_layer.self_attn)[:2] == [1, -1]
    assert find_peak_offsets(model, decoder_layer.self_attn)[:2] == [-1, -2]
    # The diagonal is wide, so layer normalization can move its peak by one position.
    assert set(find_peak_offsets(model, decoder_layer.encoder_attn)[:2]) <= {-1, 0, 1}


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"encoder_attention_heads": 1, "decoder_attention_heads": 2},
        {"encoder_embed_dim": 12, "decoder_embed_dim": 12},
        {"encoder_embed_dim": 64, "share_all_embeddings": False},
        {"encoder_learned_pos": True, "layernorm_embedding": True},
        {"encoder_normalize_before": False, "decoder_normalize_before": False},
    ],
)
def test_every_matrix_has_a_gradient_after_two_updates(overrides):
    model = build_initialized_model("reorder_muon", **overrides)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        run_model(model).log_softmax(2)[..., 4].mean().backward()
        optimizer.step()
    for name, parameter in model.named_parameters():
        assert parameter.dim() == 1 or parameter.grad.abs().sum() > 0, name


def test_pretrained_embeddings_keep_their_values(tmp_path):
    path = tmp_path / "embeddings.txt"
    path.write_text("1 128\n7" + " 0.5" * 128 + "\n")
    model = build_initialized_model("reorder_muon", encoder_embed_path=str(path))
    assert model.encoder.embed_tokens.weight[DICTIONARY.index("7")].eq(0.5).all()


def test_an_lstm_is_rejected():
    with pytest.raises(InputError, match="requires a Transformer"):
        build_initialized_model("reorder_lstm", share_all_embeddings=False, criterion="")
