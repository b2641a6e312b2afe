"""Adapts a newly built model to its device and to the precision flags of generation."""

from fairseq.models import BaseFairseqModel
from omegaconf import DictConfig

from fairseq_reorder.plugins.generation.cpu_inference import install_onednn_inference
from fairseq_reorder.runtime.process import disable_malloc_trimming, is_fairseq_command


def optimize_for_cpu(model: BaseFairseqModel) -> None:
    """Make `model` use oneDNN for inference. In a fairseq command, also tune the allocator."""
    install_onednn_inference(model)
    if is_fairseq_command():
        disable_malloc_trimming()


def prepare_for_inference(model: BaseFairseqModel, cfg: DictConfig) -> None:
    """Call the model's `prepare_for_inference_`, and apply `--bf16`, which fairseq ignores."""
    type(model).prepare_for_inference_(model, cfg)
    if cfg.common.bf16:
        model.bfloat16()
