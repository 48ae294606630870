"""Explicit SIMD vectors for compiled loops.

A vector holds a fixed number of lanes in registers. Arithmetic, comparisons and bitwise operators
are elementwise, and a scalar operand is broadcast. LLVM lowers vectors to the target's instruction
set, so a loop written with them is vectorized on every processor.

`load(array, index, lane_count)` and `store(array, index, vector)` access exactly `lane_count`
elements, which must lie inside the array; numba's bounds checking covers them. `load_masked` and
`store_masked` stop at the end of the row, and `load_masked` returns zeros in the remaining lanes.
"""

import operator
import platform
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any  # The annotation of a vector in compiled code.

LANES = 16
_CPU_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_HAS_AVX512 = config.CPU_NAME is None and "+avx512f" in _CPU_FEATURES
REGISTER = 16 if _HAS_AVX512 else 8  # The number of float32 lanes in one register.
TWO_REGISTERS, FOUR_REGISTERS = 2 * REGISTER, 4 * REGISTER
_INT32 = ir.IntType(32)


def get_processor_name() -> str:
    """Return a string that identifies the instruction sets of compiled code and of NumPy."""
    host_features = codegen.get_host_cpu_features()
    return f"{platform.machine()} {host_features} {config.CPU_NAME} {_CPU_FEATURES}"


class Vector(types.Type):
    """The numba type of `lane_count` values of `dtype`."""

    def __init__(self, dtype: Any, lane_count: int) -> None:
        self.dtype, self.lane_count = dtype, lane_count
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype}, {lane_count})")

    @property
    def intrinsic_suffix(self) -> str:
        """The suffix of LLVM's overloaded intrinsics for this type, such as "v16f32"."""
        return f"v{self.lane_count}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane_type, vector.lane_count))


def _emit_call(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _broadcast_scalar(
    context: Any, builder: Any, value: Any, value_type: Any, vector: Vector
) -> Any:
    """Return `value` as a vector, broadcasting it if it is a scalar."""
    if isinstance(value_type, Vector):
        return value
    zeros = ir.Constant(context.get_value_type(vector), None)
    scalar = context.cast(builder, value, value_type, vector.dtype)
    first_lane = builder.insert_element(zeros, scalar, _INT32(0))
    return builder.shuffle_vector(first_lane, zeros, ir.VectorType(_INT32, vector.lane_count)(None))


def _broadcast_operands(
    context: Any, builder: Any, operand_types: Any, values: Any
) -> tuple[Any, ...]:
    vector = next(operand for operand in operand_types if isinstance(operand, Vector))
    return vector, *(
        _broadcast_scalar(context, builder, *pair, vector) for pair in zip(values, operand_types)
    )


def _register_operator(
    functions: list[Any], emit_ir: Callable[..., Any], returns_mask: bool = False
) -> None:
    """Register `functions` with numba for two vectors, or for a vector and a scalar."""

    def infer_type(left: Any, right: Any) -> Vector | None:
        vectors = {operand for operand in (left, right) if isinstance(operand, Vector)}
        if len(vectors) != 1:
            return None
        vector = vectors.pop()
        return Vector(types.boolean, vector.lane_count) if returns_mask else vector

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_ir(builder, *_broadcast_operands(context, builder, signature.args, values))

    for function in functions:
        type_callable(function)(lambda context: infer_type)
        for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *pair)(lower_call)


def _make_arithmetic_emitter(
    float_instruction: str, integer_instruction: str
) -> Callable[..., Any]:
    def emit_ir(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        instruction = float_instruction if vector.is_float else integer_instruction
        return getattr(builder, instruction)(left, right)

    return emit_ir


def _make_comparison_emitter(symbol: str) -> Callable[..., Any]:
    def emit_ir(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        compare = builder.fcmp_ordered if vector.is_float else builder.icmp_signed
        return compare(symbol, left, right)

    return emit_ir


def _make_min_max_emitter(symbol: str) -> Callable[..., Any]:
    def emit_ir(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        mask = _make_comparison_emitter(symbol)(builder, vector, left, right)
        return builder.select(mask, left, right)

    return emit_ir


def _make_binary_intrinsic(emit_ir: Callable[..., Any]) -> Any:
    """Return an intrinsic of two vectors, or of a vector and a scalar."""

    @intrinsic
    def function(typing_context: Any, left: Any, right: Any) -> Any:
        def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit_ir(builder, *_broadcast_operands(context, builder, signature.args, values))

        return (left if isinstance(left, Vector) else right)(left, right), lower_call

    return function


for _operator_name, _float_instruction, _integer_instruction in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
]:
    _functions = [getattr(operator, f"__{prefix}{_operator_name}__") for prefix in ("", "i")]
    _register_operator(
        _functions, _make_arithmetic_emitter(_float_instruction, _integer_instruction)
    )
for _operator_name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _register_operator(
        [getattr(operator, _operator_name)], _make_comparison_emitter(_symbol), returns_mask=True
    )

# Both return their second argument in the lanes where either is NaN.
minimum = _make_binary_intrinsic(_make_min_max_emitter("<"))
maximum = _make_binary_intrinsic(_make_min_max_emitter(">"))


def _make_interleave_intrinsic(half_index: int) -> Any:
    def emit_ir(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        lane_count = vector.lane_count
        first_index = half_index * lane_count // 2
        indices = [first_index + lane // 2 + lane % 2 * lane_count for lane in range(lane_count)]
        return builder.shuffle_vector(left, right, ir.VectorType(_INT32, lane_count)(indices))

    return _make_binary_intrinsic(emit_ir)


# These interleave the lanes of the low halves, or of the high halves, of two vectors.
zip_low, zip_high = _make_interleave_intrinsic(0), _make_interleave_intrinsic(1)


def _make_unary_intrinsic(
    get_result_type: Callable[[Vector], Any], emit_ir: Callable[..., Any]
) -> Any:
    """Return an intrinsic of one vector."""

    @intrinsic
    def function(typing_context: Any, vector: Any) -> Any:
        def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result_type = context.get_value_type(get_result_type(vector))
            return emit_ir(builder, vector, values[0], result_type)

        return get_result_type(vector)(vector), lower_call

    return function


def _make_math_intrinsic(name: str) -> Any:
    def emit_ir(builder: Any, vector: Vector, value: Any, result_type: Any) -> Any:
        return _emit_call(builder, f"llvm.{name}.{vector.intrinsic_suffix}", result_type, value)

    return _make_unary_intrinsic(lambda vector: vector, emit_ir)


def _make_cast_intrinsic(dtype: Any, instruction: str) -> Any:
    def emit_ir(builder: Any, vector: Vector, value: Any, result_type: Any) -> Any:
        return getattr(builder, instruction)(value, result_type)

    return _make_unary_intrinsic(lambda vector: Vector(dtype, vector.lane_count), emit_ir)


def _make_reduction_intrinsic(emit_combination: Callable[..., Any]) -> Any:
    """Return an intrinsic that reduces the lanes pairwise, in a fixed order."""

    def emit_ir(builder: Any, vector: Vector, value: Any, result_type: Any) -> Any:
        while (half_count := value.type.count // 2) > 0:
            index_type = ir.VectorType(_INT32, half_count)
            indices = (
                index_type(list(range(start, start + half_count))) for start in (0, half_count)
            )
            halves = [builder.shuffle_vector(value, value, index) for index in indices]
            value = emit_combination(builder, vector, *halves)
        return builder.extract_element(value, _INT32(0))

    return _make_unary_intrinsic(lambda vector: vector.dtype, emit_ir)


def make_shuffle(get_indices: Callable[[int], Iterable[int]]) -> Any:
    """Return an intrinsic that selects the lanes `get_indices(lane_count)` of one vector."""

    def emit_ir(builder: Any, vector: Vector, value: Any, result_type: Any) -> Any:
        indices = list(get_indices(vector.lane_count))
        return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(indices))(indices))

    return _make_unary_intrinsic(
        lambda vector: Vector(vector.dtype, len(list(get_indices(vector.lane_count)))), emit_ir
    )


absolute = _make_math_intrinsic("fabs")
sqrt = _make_math_intrinsic("sqrt")
floor = _make_math_intrinsic("floor")
truncate = _make_cast_intrinsic(types.int32, "fptosi")
to_float = _make_cast_intrinsic(types.float32, "sitofp")
bits_as_float = _make_cast_intrinsic(types.float32, "bitcast")
float_as_bits = _make_cast_intrinsic(types.int32, "bitcast")
lane_sum = _make_reduction_intrinsic(_make_arithmetic_emitter("fadd", "add"))
lane_min, lane_max = (
    _make_reduction_intrinsic(_make_min_max_emitter("<")),
    _make_reduction_intrinsic(_make_min_max_emitter(">")),
)
mask_to_bits = _make_unary_intrinsic(
    lambda vector: types.int64,
    lambda builder, vector, value, result_type: builder.zext(
        builder.bitcast(value, ir.IntType(vector.lane_count)), result_type
    ),
)


@intrinsic(prefer_literal=True)
def bits_to_mask(typing_context: Any, bits: Any, lane_count: Any) -> Any:
    """Return a mask whose lane i is bit i of `bits`."""
    mask = Vector(types.boolean, lane_count.literal_value)

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        truncated_bits = builder.trunc(values[0], ir.IntType(mask.lane_count))
        return builder.bitcast(truncated_bits, context.get_value_type(mask))

    return mask(types.int64, lane_count), lower_call


@intrinsic(prefer_literal=True)
def full(typing_context: Any, value: Any, lane_count: Any) -> Any:
    """Return `value` in every lane, as float32 or int32."""
    dtype = types.float32 if isinstance(value, types.Float) else types.int32
    vector = Vector(dtype, lane_count.literal_value)

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast_scalar(context, builder, values[0], value, vector)

    return vector(value, lane_count), lower_call


@intrinsic(prefer_literal=True)
def ramp(typing_context: Any, lane_count: Any) -> Any:
    """Return the lane indices, from 0 to `lane_count - 1`."""
    vector = Vector(types.int32, lane_count.literal_value)

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_value_type(vector)(list(range(vector.lane_count)))

    return vector(lane_count), lower_call


@intrinsic
def where(typing_context: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes of `mask` and `if_false` elsewhere. One may be a scalar."""

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, *choices = _broadcast_operands(context, builder, signature.args[1:], values[1:])
        return builder.select(values[0], *choices)

    return (if_true if isinstance(if_true, Vector) else if_false)(
        mask, if_true, if_false
    ), lower_call


@intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, fused wherever the processor can.

    The compiler fuses plain operators only within a basic block, so near a branch two copies of
    one expression can round differently.
    """

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_call(builder, f"llvm.fmuladd.{left.intrinsic_suffix}", values[0].type, *values)

    return left(left, right, addend), lower_call


@intrinsic
def lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit."""

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.int64(types.int64), lower_call


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to load the cache line of the element `offset` past the start of `array`.

    It is only a hint to the processor, so `offset` may lie outside the array.
    """

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        options = _INT32(0), _INT32(3), _INT32(1)  # For reading, into every level, as data.
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *options)

    return types.void(array, types.intp), lower_call


def _emit_address_and_count(
    context: Any, builder: Any, signature: Any, values: Any, vector: Vector, is_masked: bool
) -> tuple[Any, Any]:
    """Return the address of `array[index]`, and the element count from there to its row's end."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    if isinstance(index_type, types.BaseTuple):
        typed_indices = list(zip(cgutils.unpack_tuple(builder, values[1]), index_type))
    else:
        typed_indices = [(values[1], index_type)]
    index = [context.cast(builder, *pair, types.intp) for pair in typed_indices]
    if array_type.layout != "C" or len(index) != array_type.ndim:
        raise TypeError(
            "Vector access requires a C-contiguous array and one index per axis, got "
            f"layout={array_type.layout!r}, ndim={array_type.ndim} and {len(index)} indices."
        )
    shape = cgutils.unpack_tuple(builder, array.shape)
    if config.BOUNDSCHECK:
        for position, length in zip(index, shape):
            cgutils.do_boundscheck(context, builder, position, length)
        if not is_masked:
            last_index = builder.add(index[-1], index[-1].type(vector.lane_count - 1))
            cgutils.do_boundscheck(context, builder, last_index, shape[-1])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    address = builder.bitcast(pointer, context.get_value_type(vector).as_pointer())
    return address, builder.sub(shape[-1], index[-1])


def _emit_bounds_mask(context: Any, builder: Any, remaining_count: Any, vector: Vector) -> Any:
    """Return the mask of the first `remaining_count` lanes."""
    count_type = Vector(types.int32, vector.lane_count)
    limits = _broadcast_scalar(context, builder, remaining_count, types.intp, count_type)
    return builder.icmp_signed("<", limits.type(list(range(vector.lane_count))), limits)


def _emit_bounds_branch(builder: Any, remaining_count: Any, vector: Vector) -> Any:
    """Branch on whether all lanes are in bounds, since masked access is slow without AVX-512."""
    lane_count = remaining_count.type(vector.lane_count)
    is_in_bounds = builder.icmp_signed(">=", remaining_count, lane_count)
    return builder.if_else(cgutils.false_bit if _HAS_AVX512 else is_in_bounds, likely=True)


def _make_load_intrinsic(is_masked: bool) -> Any:
    @intrinsic(prefer_literal=True)
    def function(typing_context: Any, array: Any, index: Any, lane_count: Any) -> Any:
        vector = Vector(array.dtype, lane_count.literal_value)

        def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address, count = _emit_address_and_count(
                context, builder, signature, values, vector, is_masked
            )
            if not is_masked:
                return builder.load(address, align=1)
            zeros = context.get_value_type(vector)(None)
            name = f"llvm.masked.load.{vector.intrinsic_suffix}.p0"
            result_pointer = cgutils.alloca_once(builder, zeros.type)
            with _emit_bounds_branch(builder, count, vector) as (unmasked_branch, masked_branch):
                with unmasked_branch:
                    builder.store(builder.load(address, align=1), result_pointer)
                with masked_branch:
                    mask = _emit_bounds_mask(context, builder, count, vector)
                    loaded = _emit_call(builder, name, zeros.type, address, _INT32(1), mask, zeros)
                    builder.store(loaded, result_pointer)
            return builder.load(result_pointer)

        return vector(array, index, lane_count), lower_call

    return function


def _make_store_intrinsic(is_masked: bool) -> Any:
    @intrinsic
    def function(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
        def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> None:
            address, count = _emit_address_and_count(
                context, builder, signature, values, vector, is_masked
            )
            if not is_masked:
                builder.store(values[2], address, align=1)
                return
            with _emit_bounds_branch(builder, count, vector) as (unmasked_branch, masked_branch):
                with unmasked_branch:
                    builder.store(values[2], address, align=1)
                with masked_branch:
                    mask = _emit_bounds_mask(context, builder, count, vector)
                    name = f"llvm.masked.store.{vector.intrinsic_suffix}.p0"
                    _emit_call(builder, name, ir.VoidType(), values[2], address, _INT32(1), mask)

        return (
            (types.void(array, index, vector), lower_call) if vector.dtype == array.dtype else None
        )

    return function


load, load_masked = _make_load_intrinsic(is_masked=False), _make_load_intrinsic(is_masked=True)
store, store_masked = _make_store_intrinsic(is_masked=False), _make_store_intrinsic(is_masked=True)
