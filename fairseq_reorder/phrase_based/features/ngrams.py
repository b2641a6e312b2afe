"""Scores token sequences with the n-gram models: the language model and the count-based OSMs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import extending, types

from fairseq_reorder.lm.ngram.automaton import EMPTY_STATE, score_token
from fairseq_reorder.lm.ngram.model import NgramModel
from fairseq_reorder.lm.ngram.operation_model import NO_TOKEN
from fairseq_reorder.runtime.jit import kernel, subroutine

_intrinsic: Any = extending.intrinsic  # Callers omit the first parameter, the typing context.


class NgramModels(NamedTuple):
    """Any number of automata by address, so that the kernels are compiled only once."""

    addresses: np.ndarray
    initial_states: np.ndarray


def pack_ngram_models(models: Sequence[NgramModel]) -> NgramModels:
    """Refer to the automata of `models` without copying. The caller must keep `models` alive."""
    return NgramModels(
        np.array([model.records.ctypes.data for model in models], np.int64),
        np.array([model.start_state for model in models], np.int32),
    )


@_intrinsic
def _to_pointer(_: Any, address: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int32)(types.int64), generate_code


@subroutine
def score_tokens(
    address: int, tokens: np.ndarray, rows: np.ndarray, state: int
) -> tuple[float, int]:
    """Return the log-probability of `tokens[rows]` after `state`, and the final state."""
    records, total = _to_pointer(address), 0.0
    for row in rows:
        token = tokens[np.uint64(row)]
        if token != NO_TOKEN:
            log_probability, state = score_token(records, state, token)
            total += log_probability
    return total, state


@kernel
def estimate_sequences(
    records: np.ndarray, tokens: np.ndarray, offsets: np.ndarray, scores: np.ndarray
) -> None:
    """Write the log-probability of each row of `tokens`, without any context, to `scores`."""
    for row in range(len(scores)):
        state, scores[row] = np.int64(EMPTY_STATE), 0.0
        for index in range(offsets[row], offsets[row + 1]):
            if tokens[index] != NO_TOKEN:
                log_probability, state = score_token(records, state, np.int64(tokens[index]))
                scores[row] += log_probability
