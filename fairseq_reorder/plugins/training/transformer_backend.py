"""Optimized training of a standard Transformer, on a CPU or a GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from fairseq_reorder.data.symbols import PAD
from fairseq_reorder.plugins.training.backend import StepResult
from fairseq_reorder.plugins.training.batch import Batch
from fairseq_reorder.plugins.training.compilation import Compiler, CudaGraph, skip_compilation
from fairseq_reorder.plugins.training.cross_entropy import compute_cross_entropy
from fairseq_reorder.plugins.training.guided_alignment import GuidedLossWeights, compute_guided_loss
from fairseq_reorder.plugins.training.sampled_softmax import compute_sampled_loss
from fairseq_reorder.plugins.training.transformer import TransformerPass
from fairseq_reorder.plugins.training.weights import ParameterGroups, WorkingWeights

type _PassOutput = tuple[Tensor, list[Tensor]]  # The two logged losses, and the flat gradients.

_MAX_LOSS_SCALE, _MIN_LOSS_SCALE = 16.0, 1e-4
_LOSS_SCALE_GROWTH_INTERVAL = 500


@dataclass(frozen=True)
class Objective:
    """The terms of the training loss."""

    label_smoothing: float
    guided_losses: GuidedLossWeights = GuidedLossWeights()  # noqa: RUF009
    consistency_weight: float = 0.0
    token_cutoff: float = 0.0
    bidirectional_updates: int = 0
    # The probability of scoring each dictionary entry, for padded batches on a CPU.
    sampling_probabilities: Tensor | None = None


class TransformerBackend:
    """Computes fairseq's label-smoothed loss and the other terms of `objective` in `dtype`.

    With `packed`, every operation has a fixed shape. Batches of the regular shape then run through
    `compiler`, and with `use_cuda_graph` through one captured graph.
    """

    def __init__(
        self,
        objective: Objective,
        dtype: torch.dtype,
        *,
        packed: bool,
        compiler: Compiler = skip_compilation,
        use_cuda_graph: bool = False,
    ) -> None:
        self.requires_packed_batches = packed
        self._objective, self._dtype = objective, dtype
        self._compiler, self._use_cuda_graph = compiler, use_cuda_graph
        self._graph: CudaGraph[_PassOutput] | None = None
        self._loss_scale = _MAX_LOSS_SCALE

    def prepare_model(self, model: Any) -> None:
        self._model = model
        for stack in (model.encoder, model.decoder):
            # fairseq extends a sinusoidal table during its own forward pass only.
            if hasattr(positions := stack.embed_positions, "weights"):
                size = max(model.max_positions()) + PAD + 1
                positions.weights = positions.get_embedding(size, positions.embedding_dim, PAD)

    def run_forward_backward(
        self,
        model: Any,
        criterion: Any,
        sample: dict[str, Any],
        update_count: int,
        ignore_gradients: bool,
    ) -> StepResult:
        is_distributed = model is not self._model
        if is_distributed:
            # torch's wrapper reduces gradients only after its own forward pass. fairseq calls this
            # method on a wrapper that does not define it.
            self._model.all_reduce_grads = self._all_reduce_gradients
        batch = Batch.from_sample(sample)
        if update_count < self._objective.bidirectional_updates:
            batch = batch.reverse_alternate_rows(update_count % 2)
        run_pass = partial(self._run_pass, skip_compilation)
        if sample.get("has_fixed_shape"):
            run_pass = self._get_fixed_shape_pass(batch)
        if self._dtype == torch.float16:
            losses, gradients = self._run_with_loss_scaling(run_pass, batch, update_count)
        else:
            losses, gradients = run_pass(batch)
        scale = 1 / self._loss_scale if self._dtype == torch.float16 else 1
        self._parameters.accumulate_gradients(gradients, 0 if ignore_gradients else scale)

        # A single process reads the losses only after it has waited for the gradient norm.
        loss, nll_loss = losses.to("cpu", non_blocking=not is_distributed)
        counts = {name: sample[name] for name in ("ntokens", "nsentences")}
        size = counts["nsentences" if criterion.sentence_avg else "ntokens"]
        logging_output = {"loss": loss, "nll_loss": nll_loss, "sample_size": size, **counts}
        return StepResult(loss, size, logging_output)

    @cached_property
    def _parameters(self) -> ParameterGroups:
        """Built on first use, when the model is on its device."""
        return ParameterGroups(self._model)

    @cached_property
    def _loss_scale_tensor(self) -> Tensor:
        return self._parameters.gradient_buffer.new_ones(())

    def _get_fixed_shape_pass(self, batch: Batch) -> Any:
        run_pass = partial(self._run_pass, self._compiler)
        if not self._use_cuda_graph:
            return run_pass
        self._graph = self._graph or CudaGraph(run_pass, batch)
        return self._graph.replay

    def _run_with_loss_scaling(
        self, run_pass: Callable[[Batch], _PassOutput], batch: Batch, update_count: int
    ) -> _PassOutput:
        """Repeat the pass with half the loss scale until the float16 gradients are finite."""
        if update_count % _LOSS_SCALE_GROWTH_INTERVAL == 0:
            self._loss_scale = min(2 * self._loss_scale, _MAX_LOSS_SCALE)
        while True:
            self._loss_scale_tensor.fill_(self._loss_scale)
            losses, gradients = run_pass(batch)
            is_finite = all(gradient.isfinite().all() for gradient in gradients)
            if is_finite or self._loss_scale < _MIN_LOSS_SCALE:
                return losses, gradients
            self._loss_scale /= 2

    def _run_pass(self, compiler: Compiler, batch: Batch) -> _PassOutput:
        objective, packed = self._objective, self.requires_packed_batches
        weights = WorkingWeights(self._parameters, self._dtype)
        forward = TransformerPass(self._model, weights, compiler, fused=packed)
        view_count = 2 if objective.consistency_weight else 1
        features = forward.compute_features(
            batch.source.repeat(1, view_count, 1),
            batch.target.repeat(1, view_count, 1),
            objective.token_cutoff,
        )
        views, target = list(features.flatten(0, 1).chunk(view_count)), batch.target[0].flatten()
        if not packed:
            indices = target.ne(PAD).nonzero().flatten()
            views, target = [view.index_select(0, indices) for view in views], target[indices]

        embeddings = weights.get_group(self._model.decoder.output_projection.weight)
        smoothing, probabilities = objective.label_smoothing, objective.sampling_probabilities
        if probabilities is not None:
            loss, nll_loss = compute_sampled_loss(
                views[0], embeddings, target, probabilities, smoothing
            )
            total_loss = loss
        else:
            loss, nll_loss, divergence = compiler(compute_cross_entropy)(
                views, embeddings, target, smoothing
            )
            total_loss = loss + objective.consistency_weight * divergence
        if batch.alignments is not None:
            total_loss = total_loss + compute_guided_loss(
                self._model,
                forward,
                batch,
                objective.guided_losses,
                fixed_shape=packed,
                compiler=compiler,
            )
        gradients = weights.compute_gradients(total_loss * self._loss_scale_tensor)
        return torch.stack([loss, nll_loss]).detach(), gradients

    def _all_reduce_gradients(self) -> None:
        gradients = self._parameters.gradient_buffer
        torch.distributed.all_reduce(gradients.div_(torch.distributed.get_world_size()))
