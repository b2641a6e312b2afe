"""An int8 linear layer for inference on x86 CPUs, where it is twice as fast as float32."""

import numpy as np
import torch
from numba import float32, int32
from torch import Tensor, nn

from fairseq_reorder.runtime.jit import inlined_subroutine, kernel

# Without VNNI, the CPU sums two uint8 x int8 products in 16 bits, which larger weights overflow.
_MAX_WEIGHT = 63
_MAX_INPUT = 127
_ZERO_POINT = 128
_MIN_SCALE = 1e-12
_MAGNITUDE_MASK = 0x7FFFFFFF


class Int8Linear(nn.Module):
    """A quantized copy of `linear`, with one scale per output feature and one per input row.

    torch's dynamic quantization has one input scale per batch, so the output for a sentence would
    depend on the other sentences of its batch. `applies_gelu` fuses the activation function.
    """

    def __init__(self, linear: nn.Linear, applies_gelu: bool = False) -> None:
        super().__init__()
        weights, self._weight_scales = _quantize_rows(linear.weight.detach(), _MAX_WEIGHT, 0)
        self._packed_weights = torch.ops.onednn.qlinear_prepack(weights.view(torch.int8), None)
        self._weight_zero_points = torch.zeros(len(weights), dtype=torch.int64)
        self._bias = torch.zeros(len(weights)) if linear.bias is None else linear.bias.detach()
        self._applies_gelu = applies_gelu

    def forward(self, inputs: Tensor) -> Tensor:
        rows, scales = _quantize_rows(inputs.flatten(end_dim=-2), _MAX_INPUT, _ZERO_POINT)
        outputs = torch.ops.onednn.qlinear_pointwise(
            rows,
            x_scale=1.0,
            x_zero_point=_ZERO_POINT,
            qw=self._packed_weights,
            w_scale=self._weight_scales,
            w_zero_point=self._weight_zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        _rescale_rows(outputs.numpy(), scales.numpy(), self._bias.numpy(), self._applies_gelu)
        return outputs.unflatten(0, inputs.shape[:-1])


def quantize_linear_layers(model: nn.Module) -> None:
    """Replace each `nn.Linear` of the transformers `model` with an `Int8Linear`."""
    from transformers.activations import GELUActivation

    for parent in list(model.modules()):
        has_gelu = isinstance(getattr(parent, "intermediate_act_fn", None), GELUActivation)
        if has_gelu:
            parent.intermediate_act_fn = nn.Identity()
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child, has_gelu))


def _quantize_rows(matrix: Tensor, max_value: int, zero_point: int) -> tuple[Tensor, Tensor]:
    """Return `matrix` as bytes within `max_value` of `zero_point`, and the scale of each row."""
    values = matrix.contiguous().numpy()
    quantized, scales = np.empty(values.shape, np.uint8), np.empty(len(values), np.float32)
    _fill_quantized_rows(
        values,
        values.view(np.int32),
        max_value,
        zero_point,
        quantized,
        scales,
        scales.view(np.int32),
    )
    return torch.from_numpy(quantized), torch.from_numpy(scales)


@kernel
def _fill_quantized_rows(
    values: np.ndarray,
    value_bits: np.ndarray,
    max_value: int,
    zero_point: int,
    quantized: np.ndarray,
    scales: np.ndarray,
    scale_bits: np.ndarray,
) -> None:
    offset = float32(256.5 + zero_point)  # Truncating a positive value then rounds it, modulo 256.
    for row in range(len(values)):
        # Magnitudes have the same order as their bit patterns, whose maximum is vectorized.
        max_bits = int32(0)
        for column in range(values.shape[1]):
            max_bits = max(max_bits, int32(value_bits[row, column] & _MAGNITUDE_MASK))
        scale_bits[row] = max_bits
        scales[row] = max(scales[row] / max_value, _MIN_SCALE)
        factor = float32(1) / scales[row]
        for column in range(values.shape[1]):
            quantized[row, column] = int32(values[row, column] * factor + offset)


@kernel
def _rescale_rows(
    outputs: np.ndarray, scales: np.ndarray, bias: np.ndarray, applies_gelu: bool
) -> None:
    for row in range(len(outputs)):
        scale = scales[row]
        for column in range(len(bias)):
            outputs[row, column] = outputs[row, column] * scale + bias[column]
        if applies_gelu:
            for column in range(len(bias)):
                outputs[row, column] = _approximate_gelu(outputs[row, column])


@inlined_subroutine
def _approximate_gelu(x: np.float32) -> np.float32:
    """Return GELU within 0.001, with Abramowitz and Stegun's formula 26.2.18 for the normal CDF."""
    magnitude = abs(x)
    polynomial = float32(0.000344) + magnitude * float32(0.019527)
    polynomial = float32(0.115194) + magnitude * polynomial
    polynomial = float32(0.196854) + magnitude * polynomial
    polynomial = float32(1) + magnitude * polynomial
    square = polynomial * polynomial
    return float32(0.5) * (x + magnitude - magnitude / (square * square))
