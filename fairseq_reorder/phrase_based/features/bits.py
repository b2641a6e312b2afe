"""Bit operations on nonnegative 64-bit integers, for coverage masks and hashes of states."""

from typing import Any

from numba import extending, types

_intrinsic: Any = extending.intrinsic  # Callers omit the first parameter, the typing context.


@_intrinsic
def count_set_bits(_: Any, mask: Any) -> Any:
    """Return `mask.bit_count()`."""
    return types.int64(types.int64), lambda context, builder, signature, operands: builder.ctpop(
        *operands
    )


@_intrinsic
def get_bit_length(_: Any, mask: Any) -> Any:
    """Return `mask.bit_length()`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero_count = builder.ctlz(arguments[0], context.get_constant(types.boolean, False))
        return builder.sub(zero_count.type(64), zero_count)

    return types.int64(types.int64), generate_code


@_intrinsic
def count_trailing_ones(_: Any, mask: Any) -> Any:
    """Return the index of the lowest clear bit of `mask`, which may be negative."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(builder.not_(arguments[0]), context.get_constant(types.boolean, False))

    return types.int64(types.int64), generate_code


@_intrinsic
def combine_hash(_: Any, hash_value: Any, value: Any) -> Any:
    """Return the 64-bit hash of a sequence with hash `hash_value`, extended by `value`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        constant = arguments[0].type
        total = builder.add(
            builder.mul(arguments[0], constant(0x5851F42D4C957F2D)),
            builder.add(arguments[1], constant(0x14057B7EF767814F)),
        )
        product = builder.mul(total, constant(0x2545F4914F6CDD1D))
        return builder.xor(product, builder.lshr(product, constant(32)))

    return types.int64(types.int64, types.int64), generate_code
