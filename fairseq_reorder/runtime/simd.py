"""numba intrinsics for a SIMD vector of 16 float32 values.

The rows of a sentence pair are too short for LLVM's loop vectorizer, whose setup and remainder
loops would dominate. LLVM lowers this type to the SIMD instructions of the host CPU. There are no
bounds checks: callers pad their arrays to a multiple of `VECTOR_WIDTH`.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

VECTOR_WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
_intrinsic: Any = extending.intrinsic  # Callers omit the first parameter, the typing context.


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="SimdVector")


_vector_type = _VectorType()


@extending.register_model(_VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = arguments[0]
    if not isinstance(signature.args[0], types.CPointer):
        data = context.make_array(signature.args[0])(context, builder, data).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _shuffle_vector(builder: Any, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(
        vector, vector, ir.VectorType(ir.IntType(32), VECTOR_WIDTH)(indices)
    )


@_intrinsic
def load_vector(_: Any, array: Any, start: Any) -> Any:
    """Load the vector at index `start` of a contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, arguments), align=4)

    return _vector_type(array, types.intp), generate_code


@_intrinsic
def store_vector(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Store `vector` at index `start` of a contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(
            arguments[2], _get_vector_pointer(context, builder, signature, arguments), align=4
        )

    return types.void(array, types.intp, _vector_type), generate_code


@_intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Prefetch the cache line at index `start` of a contiguous `array` or a pointer."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _get_vector_pointer(context, builder, signature, arguments)
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # Read, high locality, data cache.
        function_type = ir.FunctionType(
            ir.VoidType(), [address.type, *(flag.type for flag in flags)]
        )
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(array, types.intp), generate_code


@_intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every element."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return _shuffle_vector(builder, first, [0] * VECTOR_WIDTH)

    return _vector_type(types.float32), generate_code


@_intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend` elementwise, fused if the CPU supports it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[0], arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _vector_type(_vector_type, _vector_type, _vector_type), generate_code


@_intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    """Return the elementwise product of two vectors."""
    return _vector_type(
        _vector_type, _vector_type
    ), lambda context, builder, signature, operands: builder.fmul(*operands)


@_intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    """Return the elementwise sum of two vectors."""
    return _vector_type(
        _vector_type, _vector_type
    ), lambda context, builder, signature, operands: builder.fadd(*operands)


@_intrinsic
def apply_relu(_: Any, vector: Any) -> Any:
    """Return `vector` with its negative elements replaced by 0."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", arguments[0], _VECTOR(None))
        return builder.select(is_positive, arguments[0], _VECTOR(None))

    return _vector_type(_vector_type), generate_code


@_intrinsic
def fence_memory(_: Any) -> Any:
    """Order the loads and stores of this thread, as an acquire-release fence."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("acq_rel")

    return types.void(), generate_code


@_intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the elements of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, step = arguments[0], VECTOR_WIDTH // 2
        while step:
            sums = builder.fadd(
                sums, _shuffle_vector(builder, sums, [k ^ step for k in range(VECTOR_WIDTH)])
            )
            step //= 2
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_vector_type), generate_code
