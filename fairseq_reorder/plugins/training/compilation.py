"""`torch.compile` for single functions, and CUDA graph capture for a whole training pass."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from fairseq_reorder.plugins.training.batch import Batch

type Compiler = Callable[[Any], Any]  # Maps a function to an equivalent function.

_WARMUP_CALLS = 2


def skip_compilation[Function](function: Function) -> Function:
    """Return `function` unchanged: the `Compiler` of eager execution."""
    return function


@cache
def compile_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for fixed shapes. Every layer reuses the result."""
    return torch.compile(function, dynamic=False)


class CudaGraph[Output]:
    """Captures `function` on batches with the shapes of `example`.

    Each replay overwrites the output tensors of the previous one.
    """

    def __init__(self, function: Callable[[Batch], Output], example: Batch) -> None:
        self._inputs = copy.deepcopy(example)
        self._graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        # The warm-up must not consume random numbers, or a resumed run would get other masks.
        with torch.random.fork_rng([example.source.device]):
            with torch.cuda.stream(stream):
                for _ in range(_WARMUP_CALLS):
                    function(self._inputs)
            # The data loader's threads allocate pinned memory during the capture.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._output = function(self._inputs)

    def replay(self, batch: Batch) -> Output:
        """Run the captured kernels on `batch`."""
        for static_input, tensor in zip(self._inputs, batch, strict=True):
            if static_input is not None and tensor is not None:
                static_input.copy_(tensor)
        self._graph.replay()
        return self._output
