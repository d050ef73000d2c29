"""Decorators that compile inner loops with Numba.

Numba atomically updates a reference count for each array that is reached through a tuple or passed
to a function, which is slow in a loop. So take arrays out of their tuples before the loop, and pass
helpers numbers where possible.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

# Under NumPy's error model a division cannot raise, so Numba can drop most reference counting.
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function with Numba, so that it is cached and releases the interpreter's lock.

    Division by zero does not raise an exception in the compiled function.
    """
    return numba.njit(function, **_OPTIONS)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper as `compiled` does, and inline it into its compiled callers."""
    return numba.njit(function, inline="always", **_OPTIONS)


def _prefetch(_: Any, array: Any, row: Any) -> Any:
    """Return the signature of `prefetch`, and the function that generates its LLVM code."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, int32 = context.make_array(array)(context, builder, values[0]), ir.IntType(32)
        place = context.cast(builder, values[1], row, numba.intp)
        offset = builder.mul(place, builder.extract_value(view.strides, 0))
        address = builder.gep(builder.bitcast(view.data, ir.IntType(8).as_pointer()), [offset])
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        # The flags mean: for reading, keep in every level of the cache, and data, not code.
        builder.call(hint, [address, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return numba.void(array, row), emit


# prefetch(array, row) starts to load `array[row]` into the processor's cache. It is only a hint,
# so a row that is out of bounds is safe.
prefetch: Any = intrinsic(_prefetch)
