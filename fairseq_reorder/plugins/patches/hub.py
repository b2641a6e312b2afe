"""Makes `from_pretrained(...)` read and write text as fairseq-interactive does."""

from typing import Any

import torch
from fairseq.hub_utils import GeneratorHubInterface
from fairseq.models import BaseFairseqModel
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig

from fairseq_reorder.errors import InputError
from fairseq_reorder.plugins.tasks.generation_task import PreparedTask


class PreparedHubInterface(GeneratorHubInterface):
    """Encodes text through the task, which applies the dataset's tokenizer and the preorderer."""

    def encode(self, sentence: str) -> torch.Tensor:
        """Return the model's input ids for `sentence`."""
        return self._encode_sentences([sentence])[0]

    def sample(
        self, sentences: str | list[str], beam: int = 1, verbose: bool = False, **kwargs: Any
    ) -> str | list[str]:
        """Return the best output for one sentence, or for each sentence of a list."""
        if isinstance(sentences, str):
            return self.sample([sentences], beam, verbose, **kwargs)[0]
        if not sentences:
            return []
        beams = self.generate(self._encode_sentences(sentences), beam, verbose, **kwargs)
        return [self.decode(hypotheses[0]["tokens"]) for hypotheses in beams]

    def score(self, *args: Any, **kwargs: Any) -> Any:
        """Raise `InputError`, because fairseq implements scoring for language models only."""
        raise InputError("score() is for language models; use fairseq-generate --score-reference")

    def _encode_sentences(self, sentences: list[str]) -> list[torch.Tensor]:
        sources, _ = self.task.get_interactive_tokens_and_lengths(sentences, self.tokenize)
        return list(sources)


def install_hub_interface() -> None:
    """Patch the constructor that `from_pretrained` calls. Other tasks keep fairseq's class."""
    original = GeneratorHubInterface.__init__

    def initialize_interface(
        interface: GeneratorHubInterface,
        cfg: DictConfig,
        task: FairseqTask,
        models: list[BaseFairseqModel],
    ) -> None:
        if not isinstance(task, PreparedTask):
            return original(interface, cfg, task, models)
        cfg.bpe = None  # The dictionary applies the subwords.
        original(interface, cfg, task, models)
        interface.__class__ = PreparedHubInterface
        interface.tokenizer = task.build_tokenizer(None if task.reads_raw_text else cfg.tokenizer)

    GeneratorHubInterface.__init__ = initialize_interface
