"""A small language for SIMD kernels, on top of numba's LLVM.

The body of a `kernel` runs once, at compile time. Python's own loops and lists unroll into straight code whose values
stay in registers, and only `code.range` loops at run time. Nothing here checks bounds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH = 16 if "+avx512f" in _FEATURES else 8  # float32 channels in one value; NEON takes two registers for it
CACHE_LINE_BYTES = 64

_LANES = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(64)
_INT32 = ir.IntType(32)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Rows of lanes that start on a cache line: a load across two lines costs double."""
    size = math.prod(shape) * WIDTH
    memory = np.zeros(size + CACHE_LINE_BYTES // 4, np.float32)
    skip = -memory.ctypes.data % CACHE_LINE_BYTES // 4
    return memory[skip : skip + size].reshape(*shape, WIDTH)


def in_blocks(matrix: np.ndarray) -> np.ndarray:
    """(rows, channels) as (blocks, rows, WIDTH), the layout of everything that a kernel reads."""
    blocks = aligned_zeros(matrix.shape[1] // WIDTH, len(matrix))
    blocks[:] = matrix.reshape(len(matrix), len(blocks), WIDTH).swapaxes(0, 1)
    return blocks


class Value:
    """WIDTH floats, or one index. Arithmetic on it emits instructions."""

    def __init__(self, builder: Any, llvm: Any) -> None:
        self.builder = builder
        self.llvm = llvm

    def _emit(self, operation: str, other: "Value | float") -> "Value":
        operands = self.llvm, _llvm(other, self.llvm.type)
        if self.llvm.type == _INDEX:
            return Value(self.builder, getattr(self.builder, operation)(*operands))
        return Value(self.builder, getattr(self.builder, f"f{operation}")(*operands, flags=("contract", "nsz")))

    def __add__(self, other: "Value | float") -> "Value":
        return self._emit("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._emit("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._emit("mul", other)

    def __floordiv__(self, other: "Value | int") -> "Value":
        return self._emit("sdiv", other)

    def inverse_root(self) -> "Value":
        kind = ir.FunctionType(_LANES, [_LANES])
        root = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.sqrt.v{WIDTH}f32")
        return Value(self.builder, self.builder.fdiv(_llvm(1, _LANES), self.builder.call(root, [self.llvm])))

    __radd__ = __add__
    __rmul__ = __mul__


class Rows:
    """Consecutive values in memory."""

    def __init__(self, builder: Any, start: Any) -> None:
        self._builder = builder
        self._start = builder.bitcast(start, _LANES.as_pointer())

    def __getitem__(self, row: Value | int) -> Value:
        return Value(self._builder, self._builder.load(self._address(row), align=4))

    def __setitem__(self, row: Value | int, value: Value | float) -> None:
        self._builder.store(_llvm(value, _LANES), self._address(row), align=4)

    def prefetch(self, row: Value | int) -> None:
        """Start reading a row that will be wanted soon. It may lie outside the array."""
        address = self._builder.bitcast(self._address(row), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(self._builder.module, kind, "llvm.prefetch.p0")
        self._builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])  # to read; second level; data

    def _address(self, row: Value | int) -> Any:
        return self._builder.gep(self._start, [_llvm(row, _INDEX)])


class Numbers:
    """Consecutive floats in memory, each read into every lane."""

    def __init__(self, builder: Any, start: Any) -> None:
        self._builder = builder
        self._start = start

    def __getitem__(self, place: Value | int) -> Value:
        number = self._builder.load(self._builder.gep(self._start, [_llvm(place, _INDEX)]))
        first = self._builder.insert_element(_LANES(ir.Undefined), number, _INT32(0))
        return Value(self._builder, self._builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)(None)))


class Array:
    """A contiguous array. Indexing reads an int64; `rows` and `numbers` take the leading indices of a float32 one."""

    def __init__(self, builder: Any, array: Any) -> None:
        self._builder = builder
        self._data = array.data
        self.shape = [Value(builder, size) for size in cgutils.unpack_tuple(builder, array.shape)]

    def __getitem__(self, index: Any) -> Value:
        address = self._address(index if isinstance(index, tuple) else (index,), self.shape)
        return Value(self._builder, self._builder.load(address))

    def rows(self, *index: Value | int) -> Rows:
        return Rows(self._builder, self._address(index, [*self.shape[:-1], WIDTH]))

    def numbers(self, *index: Value | int) -> Numbers:
        return Numbers(self._builder, self._address(index, self.shape))

    def _address(self, index: tuple[Value | int, ...], shape: Sequence[Value | int]) -> Any:
        offset: Value | int = 0
        for axis, size in enumerate(shape):
            offset = size * offset + (index[axis] if axis < len(index) else 0)
        return self._builder.gep(self._data, [_llvm(offset, _INDEX)])


class Code:
    def __init__(self, builder: Any) -> None:
        self._builder = builder

    def range(self, start: Value | int, stop: Value | int) -> Iterator[Value]:
        """A loop at run time. What one turn leaves for the next must be in `registers` or in memory."""
        builder = self._builder
        counter = cgutils.alloca_once_value(builder, _llvm(start, _INDEX))
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        index = Value(builder, builder.load(counter))
        builder.cbranch(builder.icmp_signed("<", index.llvm, _llvm(stop, _INDEX)), body, after)
        builder.position_at_end(body)
        yield index
        builder.store((index + 1).llvm, counter)
        builder.branch(test).set_metadata("llvm.loop", _never_unroll(builder.module))
        builder.position_at_end(after)

    def when_equal(self, left: Value, right: int) -> Any:
        """A context whose code runs only then."""
        return self._builder.if_then(self._builder.icmp_signed("==", left.llvm, _INDEX(right)))

    def when_less(self, left: Value, right: Value) -> Any:
        return self._builder.if_then(self._builder.icmp_signed("<", left.llvm, right.llvm))

    def registers(self, count: int) -> Rows:
        """Zeroed values that a loop may add to."""
        rows = Rows(self._builder, cgutils.alloca_once(self._builder, _LANES, count))
        for row in range(count):
            rows[row] = 0
        return rows


def kernel(body: Callable[..., None]) -> Any:
    """Makes `body(code, *arguments)` callable from numba, with one tuple of arrays, integers and tuples of them."""

    @intrinsic
    def call(typing: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            body(Code(builder), *_unpacked(context, builder, arguments, values[0]))
            return context.get_dummy_value()

        return types.none(arguments), emit

    return call


def _unpacked(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        members = [_unpacked(context, builder, *part) for part in parts]
        return kind.instance_class(*members) if isinstance(kind, types.BaseNamedTuple) else members
    if isinstance(kind, types.Array) and kind.layout == "C" and kind.dtype in (types.float32, types.int64):
        return Array(builder, context.make_array(kind)(context, builder, value))
    if kind == types.int64:
        return Value(builder, value)
    raise TypeError(f"A kernel cannot take {kind}.")


def _llvm(value: Value | float, kind: Any) -> Any:
    if isinstance(value, Value):
        return value.llvm
    return _INDEX(value) if kind == _INDEX else _LANES([float(value)] * WIDTH)


def _never_unroll(module: Any) -> Any:
    """Bodies are long already, and many loops turn once or twice."""
    hint = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, hint)  # LLVM knows a loop's hints by their naming themselves first
    return loop
