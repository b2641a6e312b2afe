"""The task flags that control the training pass."""

from dataclasses import dataclass, field

from fairseq.tasks.translation import TranslationConfig
from omegaconf import II

from fairseq_reorder.errors import InputError

_CHOICES = {
    "initialization": ("fairseq", "structured"),
    "precision": ("auto", "float32", "bfloat16", "float16"),
    "training_backend": ("auto", "packed", "padded", "upstream"),
}


@dataclass
class TrainingConfig(TranslationConfig):
    """The flags that both tasks accept in training."""

    initialization: str = field(
        default="fairseq",
        metadata={"help": "initial weights: fairseq (random), or structured (positional heads)"},
    )
    precision: str = field(
        default="auto",
        metadata={"help": "data type of the training pass: auto, float32, bfloat16 or float16"},
    )
    training_backend: str = field(
        default="auto",
        metadata={"help": "auto, packed (fixed batch shapes), padded, or upstream (fairseq's)"},
    )
    torch_compile: bool = field(
        default=False, metadata={"help": "compile the packed training pass with torch.compile"}
    )
    cuda_graphs: bool = field(
        default=False, metadata={"help": "capture the packed training pass in a CUDA graph"}
    )
    consistency_weight: float = field(
        default=0.0,
        metadata={"help": "weight of the symmetric KL divergence between two passes (R-Drop)"},
    )
    token_cutoff: float = field(
        default=0.0,
        metadata={"help": "probability of zeroing a token embedding in the second pass (SimCut)"},
    )
    bidirectional_updates: int = field(
        default=0,
        metadata={"help": "train on both translation directions for this many initial updates"},
    )
    full_softmax: bool = field(
        default=False,
        metadata={"help": "on a CPU, train with the full softmax instead of a sampled softmax"},
    )
    cpu: bool = II("common.cpu")


def validate_training_config(config: TrainingConfig) -> None:
    """Raise `InputError` if a flag of `config` has an invalid value."""
    for name, choices in _CHOICES.items():
        if (value := getattr(config, name)) not in choices:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} must be one of {', '.join(choices)}; got {value!r}")
    if config.consistency_weight < 0 or config.bidirectional_updates < 0:
        raise InputError("--consistency-weight and --bidirectional-updates must not be negative")
    if not 0 <= config.token_cutoff < 1:
        raise InputError(f"--token-cutoff ({config.token_cutoff}) must be in the range [0, 1)")
    if config.token_cutoff and not config.consistency_weight:
        raise InputError("--token-cutoff requires a positive --consistency-weight")
