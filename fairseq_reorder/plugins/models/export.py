"""Exports a trained model as an inference checkpoint, or as a CTranslate2 model."""

from collections.abc import Sequence
from pathlib import Path

import torch
from fairseq.models import BaseFairseqModel

from fairseq_reorder.data.symbols import BOS, EOS, UNK
from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.patches.checkpoints import read_checkpoint, write_checkpoint
from fairseq_reorder.plugins.tasks.task_state import TrainingRecord
from fairseq_reorder.plugins.training.transformer import is_standard_transformer


def save_inference_checkpoint(
    checkpoint: Path, destination: Path, order: str | None = None
) -> None:
    """Copy `checkpoint` to `destination`, without the optimizer state and local paths.

    If `order` is given, the copy is recorded as trained with that `--order` and source-side tags.
    """
    state = read_checkpoint(str(checkpoint))
    state.pop("last_optimizer_state", None)
    # `user_dir` is an absolute path, which is invalid elsewhere and may contain the user name.
    state["cfg"]["common"]["user_dir"] = state["cfg"]["model"].user_dir = None
    # The weights already contain any pretrained embeddings, whose files may no longer exist.
    state["cfg"]["model"].encoder_embed_path = state["cfg"]["model"].decoder_embed_path = None
    if order and (record := TrainingRecord.from_state(state["task_state"])):
        updated_record = record.model_copy(update={"order": order, "tags": "source"})
        state["task_state"] |= updated_record.to_state()
    write_checkpoint(state, destination)


def average_checkpoints(checkpoints: Sequence[Path], destination: Path) -> None:
    """Write the mean of the weights in `checkpoints` to `destination`, without optimizer state.

    Metadata and integer buffers come from the last checkpoint. Raises `InputError` if the
    checkpoints differ in their parameter names or shapes.
    """
    states = [read_checkpoint(str(path)) for path in checkpoints]
    shapes = [{name: tensor.shape for name, tensor in state["model"].items()} for state in states]
    for path, shape in zip(checkpoints, shapes, strict=True):
        if shape != shapes[-1]:
            raise InputError(f"cannot average {path} and {checkpoints[-1]}: the parameters differ")
    result = states[-1]
    result.pop("last_optimizer_state", None)
    means: dict[tuple[object, ...], torch.Tensor] = {}  # Tied weights are stored once.
    for name, tensor in result["model"].items():
        if tensor.is_floating_point():
            key = tensor.data_ptr(), tensor.shape, tensor.stride()
            if key not in means:
                stacked = torch.stack([state["model"][name] for state in states])
                means[key] = stacked.mean(0, dtype=torch.float64).to(tensor.dtype)
            result["model"][name] = means[key]
    write_checkpoint(result, destination)


def is_convertible(model: BaseFairseqModel) -> bool:
    """Return whether `export_to_ctranslate2` supports `model`."""
    return (
        is_standard_transformer(model)
        and model.args.encoder_normalize_before
        and model.args.decoder_normalize_before
        and model.args.encoder_attention_heads == model.args.decoder_attention_heads
        and model.args.activation_fn in ("relu", "gelu")
    )


@torch.no_grad()
def export_to_ctranslate2(model: BaseFairseqModel, output_directory: Path) -> None:
    """Write `model` to `output_directory` in CTranslate2's format, in float32.

    Each vocabulary entry is its id in decimal, so that no token collides with a special symbol.
    """
    from ctranslate2.converters import fairseq as converter
    from ctranslate2.specs import Activation, TransformerSpec

    args = model.args
    spec = TransformerSpec.from_config(
        (args.encoder_layers, args.decoder_layers),
        args.encoder_attention_heads,
        activation=getattr(Activation, args.activation_fn.upper()),
    )
    converter.set_transformer_encoder(spec.encoder, model.encoder)
    converter.set_transformer_decoder(spec.decoder, model.decoder)
    vocabulary = list(map(str, range(len(model.encoder.dictionary))))
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    config = spec.config
    config.bos_token, config.eos_token, config.unk_token = (
        vocabulary[BOS],
        vocabulary[EOS],
        vocabulary[UNK],
    )
    config.decoder_start_token = config.eos_token
    spec.validate()
    spec.optimize(quantization="float32")
    output_directory.mkdir(exist_ok=True)
    spec.save(str(output_directory))
