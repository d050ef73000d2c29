"""How inner loops are compiled.

Take arrays out of their tuples before a loop, and pass helpers numbers where possible. Numba counts
a reference, atomically, for each array that it touches through a tuple or hands to a function.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

# Under NumPy's error model a division cannot raise, which lets most of that counting be pruned.
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    return numba.njit(function, **_OPTIONS)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return numba.njit(function, inline="always", **_OPTIONS)


def _prefetch(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view, word = context.make_array(array)(context, builder, values[0]), ir.IntType(32)
        place = context.cast(builder, values[1], row, numba.intp)
        offset = builder.mul(place, builder.extract_value(view.strides, 0))
        address = builder.gep(builder.bitcast(view.data, ir.IntType(8).as_pointer()), [offset])
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, word(0), word(3), word(1)])  # Read, keep, data.
        return context.get_dummy_value()

    return numba.void(array, row), emit


# prefetch(array, row) starts to load `array[row]` into the processor's cache. Any row is safe.
prefetch: Any = intrinsic(_prefetch)
