"""The model hyperparameters and the training recipe of each architecture."""

from typing import Any, NamedTuple

from fairseq_reorder.preorder.settings import TrainingSettings

PAIR_SCORER = "pair_scorer"
_NONSTANDARD_OPTIONS = (
    "adaptive_input",
    "adaptive_softmax_cutoff",
    "base_layers",
    "checkpoint_activations",
    "cross_self_attention",
    "decoder_layerdrop",
    "encoder_layerdrop",
    "layernorm_embedding",
    "no_cross_attention",
    "no_decoder_final_norm",
    "no_token_positional_embeddings",
    "quant_noise_pq",
    "quant_noise_scalar",
    "scale_attn",
    "scale_fc",
    "scale_heads",
    "scale_resids",
)


class Architecture(NamedTuple):
    """The defaults that a value of `--arch` selects. Step digests include the field names."""

    model: str
    shape: dict[str, Any]  # Defaults for the model's flags.
    recipe: dict[str, Any]  # Defaults for the flags of fairseq-train.
    epochs: int


def has_standard_options(args: Any) -> bool:
    """Return whether the Transformer's `args` enable none of its optional parts."""
    return not any(getattr(args, option, None) for option in _NONSTANDARD_OPTIONS)


def _build_transformer_args(
    layer_count: int, embed_dim: int, ffn_embed_dim: int, dropout: float
) -> dict[str, Any]:
    module_args = {
        "layers": layer_count,
        "embed_dim": embed_dim,
        "ffn_embed_dim": ffn_embed_dim,
        "attention_heads": 4,
        "normalize_before": True,
    }
    model_args = {
        f"{module}_{key}": value
        for module in ("encoder", "decoder")
        for key, value in module_args.items()
    }
    return model_args | {"dropout": dropout}


def _build_adam_recipe(
    learning_rate: float, warmup_updates: int, max_tokens: int
) -> dict[str, Any]:
    return {
        "optimizer": "adam",
        "adam_betas": "(0.9, 0.98)",
        "lr": [learning_rate],
        "lr_scheduler": "inverse_sqrt",
        "warmup_updates": warmup_updates,
        "clip_norm": 1.0,
        "criterion": "label_smoothed_cross_entropy",
        "label_smoothing": 0.1,
        "max_tokens": max_tokens,
        "share_all_embeddings": True,
    }


def _build_muon_recipe(learning_rate: float, max_tokens: int) -> dict[str, Any]:
    recipe = _build_adam_recipe(learning_rate, 300, max_tokens)
    return recipe | {"optimizer": "muon", "initialization": "structured"}


ARCHITECTURES = {
    "reorder_small": Architecture(
        "transformer",
        _build_transformer_args(2, 128, 512, 0.1),
        _build_adam_recipe(4e-3, 300, 1536),
        epochs=20,
    ),
    "reorder_muon": Architecture(
        "transformer",
        _build_transformer_args(2, 128, 512, 0.1),
        _build_muon_recipe(6e-3, 1536),
        epochs=20,
    ),
    "reorder_medium": Architecture(
        "transformer",
        _build_transformer_args(3, 256, 1024, 0.3),
        _build_muon_recipe(4e-3, 4096),
        epochs=30,
    ),
    "reorder_large": Architecture(
        "transformer",
        _build_transformer_args(6, 512, 1024, 0.3),
        _build_muon_recipe(3e-3, 16384),
        epochs=30,
    ),
    "reorder_iwslt": Architecture(
        "transformer",
        _build_transformer_args(6, 512, 1024, 0.3),
        _build_adam_recipe(5e-4, 4000, 4096),
        epochs=50,
    ),
    # Durrani & Dalvi 2017, section 4.1. The batch size and clipping are their toolkit's defaults.
    "reorder_lstm": Architecture(
        "lstm",
        {
            "encoder_layers": 2,
            "decoder_layers": 2,
            "encoder_embed_dim": 500,
            "decoder_embed_dim": 500,
            "decoder_out_embed_dim": 500,
            "dropout": 0.3,
        },
        {
            "optimizer": "sgd",
            "lr": [1.0],
            "lr_scheduler": "reduce_lr_on_plateau",
            "lr_shrink": 0.5,
            "clip_norm": 5.0,
            "batch_size": 64,
            "sentence_avg": True,
        },
        epochs=20,
    ),
    "reorder_pairs": Architecture(
        PAIR_SCORER,
        {},
        {
            **_build_adam_recipe(8e-3, 200, TrainingSettings.batch_words),
            "criterion": "model",
            "weight_decay": TrainingSettings.weight_decay,
            "patience": TrainingSettings.patience,
        },
        epochs=20,
    ),
}
