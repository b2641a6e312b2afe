"""Loads a pretrained encoder from safetensors weights, without running any of its code."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairseq_reorder.alignment.pretrained.reference import RECOMMENDED_ENCODER, EncoderReference
from fairseq_reorder.errors import InputError, MissingExtraError

# The weights are last, so that a wrong name or architecture fails before their download.
_FILE_NAMES = _CONFIG_FILE, _TOKENIZER_FILE, _ = (
    "config.json",
    "tokenizer.json",
    "model.safetensors",
)
_MODEL_TYPES = ("bert", "distilbert", "roberta", "xlm-roberta")
_RECOMMENDED_ENCODER_LAYER = 6

logger = logging.getLogger(__name__)


def load_pretrained(reference: EncoderReference) -> tuple[EncoderReference, Any, Any]:
    """Return `reference` with all fields set, the tokenizer, and the layers up to its layer."""
    try:
        import tokenizers
        import transformers
    except ImportError:
        raise MissingExtraError("A pretrained encoder", "encoder") from None

    name = reference.name
    try:
        with _silence_libraries():
            directory, reference = _resolve_directory(reference)
            config = transformers.AutoConfig.from_pretrained(directory, trust_remote_code=False)
            reference = reference._replace(layer=_select_layer(reference, config.num_hidden_layers))
            config.num_hidden_layers = reference.layer
            model, report = transformers.AutoModel.from_pretrained(
                directory,
                config=config,
                dtype="float32",
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
            tokenizer = tokenizers.Tokenizer.from_file(str(directory / _TOKENIZER_FILE))
    except InputError:
        raise
    except Exception as error:  # The libraries share no base class; tokenizers raises this one.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load the encoder {name}: {cause}") from None
    # transformers initializes missing weights randomly.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"cannot load the encoder {name}: its weights lack {missing[0]}")
    model.pooler = None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True  # `[SEP]` in a sentence is ordinary text.
    return reference, tokenizer, model.eval()


def compute_directory_revision(directory: Path) -> str:
    """Return the SHA-256 of the encoder's files. Raises `InputError` if one is missing."""
    digest = hashlib.sha256()
    for file_name in _FILE_NAMES:
        if not (directory / file_name).is_file():
            raise InputError(f"the encoder directory {directory} has no {file_name}")
        with open(directory / file_name, "rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _resolve_directory(reference: EncoderReference) -> tuple[Path, EncoderReference]:
    """Return the local directory of the encoder, and `reference` with its revision."""
    directory = Path(reference.name).expanduser()
    if not (directory.is_dir() or directory.is_absolute() or reference.name.startswith(".")):
        directory = _download_files(reference)
        return directory, reference._replace(revision=directory.name)
    revision = compute_directory_revision(directory)
    _check_model_type(directory, reference.name)
    if reference.revision not in (None, revision):
        raise InputError(
            f"the encoder in {directory} has revision {revision[:12]}, but the model was trained "
            f"with {str(reference.revision)[:12]}"
        )
    return directory, reference._replace(name=str(directory.resolve()), revision=revision)


def _download_files(reference: EncoderReference) -> Path:
    """Download one revision to the Hugging Face cache, and return its snapshot directory."""
    directory = _fetch_file(reference.name, _CONFIG_FILE, reference.revision).parent
    _check_model_type(directory, reference.name)
    for file_name in _FILE_NAMES:
        _fetch_file(reference.name, file_name, directory.name)
    return directory


def _fetch_file(name: str, file_name: str, revision: str | None) -> Path:
    """Prefer the cached file, so that repeated runs use one revision and need no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(path := try_to_load_from_cache(name, file_name, revision=revision), str):
        return Path(path)
    logger.info("Downloading %s of %s", file_name, name)
    return Path(hf_hub_download(name, file_name, revision=revision))


def _check_model_type(directory: Path, name: str) -> None:
    model_type = json.loads((directory / _CONFIG_FILE).read_bytes()).get("model_type")
    if model_type not in _MODEL_TYPES:
        raise InputError(
            f"the encoder {name} has model_type {model_type!r}; "
            f"expected one of {', '.join(_MODEL_TYPES)}"
        )


def _select_layer(reference: EncoderReference, layer_count: int) -> int:
    """Return the layer of `reference`, by default the one at two thirds of the depth."""
    if reference.layer is None:
        is_recommended = reference.name == RECOMMENDED_ENCODER
        return _RECOMMENDED_ENCODER_LAYER if is_recommended else max(2 * layer_count // 3, 1)
    if not 1 <= reference.layer <= layer_count:
        raise InputError(
            f"the layer of {reference.name} must be from 1 to {layer_count}, got {reference.layer}"
        )
    return reference.layer


@contextmanager
def _silence_libraries() -> Iterator[None]:
    """Hide transformers' progress bar and its report of the unused layers within the block."""
    from transformers.utils import logging as library_logging

    verbosity = library_logging.get_verbosity()
    library_logging.set_verbosity_error()
    hook = library_logging.set_tqdm_hook(
        lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        library_logging.set_tqdm_hook(hook)
        library_logging.set_verbosity(verbosity)
