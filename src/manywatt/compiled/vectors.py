"""SIMD vectors for kernels, where loops are too short for LLVM to vectorise them well.

`array[index_range(start)]` and `array[index_blocks(starts)]` load `LANE_COUNT` elements.
Arithmetic, `abs`, `min` and `max` work on each lane and broadcast scalars, so one function can
serve a scalar index and a vector index. A comparison gives an integer with a bit for each lane.
"""

import operator
from functools import partial
from itertools import batched, product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel.models import PrimitiveModel
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

from manywatt.compiled import inline

LANE_COUNT, BLOCK_SIZE = 24, 4
BLOCK_COUNT = LANE_COUNT // BLOCK_SIZE
type Lanes = Any
"""A scalar or a vector: of values, or of indices."""

# LLVM splits a vector into scalars unless its length is a power of 2, so it is held in parts.
_PART_SIZE = 2 * BLOCK_SIZE
_PART_COUNT = LANE_COUNT // _PART_SIZE
_ELEMENT_TYPES = {types.int32: ir.IntType(32), types.float32: ir.FloatType()}
_ELEMENT_TYPES[types.float64] = ir.DoubleType()  # In ascending order of promotion.
_Type: Any = types.Type


class _VectorType(_Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.llvm_type = ir.ArrayType(ir.VectorType(_ELEMENT_TYPES[dtype], _PART_SIZE), _PART_COUNT)
        super().__init__(f"Vector({dtype})")


class _IndexType(_Type):  # type: ignore[misc]
    """The start of each block."""

    llvm_type = ir.ArrayType(cgutils.intp_t, BLOCK_COUNT)


_INDEX_TYPE = _IndexType("VectorIndex")


@register_model(_VectorType)
@register_model(_IndexType)
class _Model(PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


@intrinsic
def index_range(typing_context: Any, start: Any) -> Any:
    """The index of `LANE_COUNT` consecutive elements from `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offsets = map(cgutils.intp_t, range(0, LANE_COUNT, BLOCK_SIZE))
        return cgutils.pack_array(builder, [builder.add(*arguments, offset) for offset in offsets])

    return _INDEX_TYPE(types.intp), generate


@intrinsic
def index_blocks(typing_context: Any, starts: Any) -> Any:
    """The index of `BLOCK_SIZE` consecutive elements from each of `BLOCK_COUNT` int64 `starts`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(starts)(context, builder, arguments[0]).data
        pointers = (cgutils.gep(builder, data, block) for block in range(BLOCK_COUNT))
        return cgutils.pack_array(builder, [*map(builder.load, pointers)])

    return _INDEX_TYPE(starts), generate


@intrinsic
def _count_trailing_zeros(typing_context: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@inline
def pop_lane(mask: int) -> tuple[int, int]:
    """The lowest lane of a `mask` that is not 0, and the mask without it."""
    return _count_trailing_zeros(mask), mask & (mask - 1)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def infer_type(container: Any, index: Any) -> Any:
        if isinstance(index, _IndexType) and (container.ndim, container.layout) == (1, "C"):
            return _VectorType(container.dtype)
        return container.dtype if isinstance(container, _VectorType) else None

    return infer_type


@lower_builtin(operator.getitem, _VectorType, types.Integer)
def _extract_lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer_type = context.get_value_type(signature.return_type).as_pointer()
    lanes = builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), pointer_type)
    return builder.load(builder.gep(lanes, [arguments[1]]))


@lower_builtin(operator.getitem, types.Array, _IndexType)
def _load_vector(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, blocks = signature.args[0], []
    array = context.make_array(array_type)(context, builder, arguments[0])
    block_type = ir.VectorType(_ELEMENT_TYPES[array_type.dtype], BLOCK_SIZE)
    for start in cgutils.unpack_tuple(builder, arguments[1]):
        if context.enable_boundscheck:
            last = builder.add(start, start.type(BLOCK_SIZE - 1))
            cgutils.do_boundscheck(context, builder, last, array.nitems)
        pointer = builder.bitcast(builder.gep(array.data, [start]), block_type.as_pointer())
        blocks.append(builder.load(pointer, align=array_type.dtype.bitwidth // 8))
    lanes = ir.VectorType(cgutils.int32_t, _PART_SIZE)([*range(_PART_SIZE)])
    parts = [builder.shuffle_vector(*pair, lanes) for pair in batched(blocks, 2, strict=True)]
    return cgutils.pack_array(builder, parts)


def _promote_types(operands: Any) -> Any:
    """The vector type of an operation, or None without a vector. No integer scalar promotes it."""
    if not any(isinstance(operand, _VectorType) for operand in operands):
        return None
    dtypes = {getattr(operand, "dtype", operand) for operand in operands}
    return _VectorType([dtype for dtype in _ELEMENT_TYPES if dtype in dtypes][-1])


def _split_operand(context: Any, builder: Any, value: Any, source: Any, target: Any) -> list[Any]:
    """The parts of a scalar or vector `value` of type `source`, cast to the type `target`."""
    part_type = target.llvm_type.element
    if isinstance(source, _VectorType):
        convert = builder.sitofp if source.dtype == types.int32 else builder.fpext
        return [convert(part, part_type) for part in cgutils.unpack_tuple(builder, value)]
    scalar = context.cast(builder, value, source, target.dtype)
    part = builder.insert_element(part_type(None), scalar, cgutils.int32_t(0))
    lanes = ir.VectorType(cgutils.int32_t, _PART_SIZE)(None)
    return [builder.shuffle_vector(part, part, lanes)] * _PART_COUNT


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def _apply_instruction(name: str, builder: Any, left: Any, right: Any) -> Any:
    return getattr(builder, name if _is_integer(left) else f"f{name}")(left, right)


def _compare_lanes(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return (builder.icmp_signed if _is_integer(left) else builder.fcmp_ordered)(symbol, left, right)


def _select_lanes(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare_lanes(symbol, builder, right, left), right, left)


def _build_mask(builder: Any, parts: list[Any]) -> Any:
    mask = ir.IntType(64)(0)
    for index, part in enumerate(parts):
        bits = builder.zext(builder.bitcast(part, ir.IntType(_PART_SIZE)), mask.type)
        mask = builder.or_(mask, builder.shl(bits, mask.type(index * _PART_SIZE)))
    return mask


def _register_operation(function: Any, generate: Any, *, is_comparison: bool = False) -> None:
    def infer_type(left: Any, right: Any) -> Any:
        vector_type = _promote_types((left, right))
        return types.int64 if vector_type and is_comparison else vector_type

    def lower_operation(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        split = partial(_split_operand, context, builder, target=_promote_types(signature.args))
        operands = map(split, arguments, signature.args, strict=True)
        parts = [*map(partial(generate, builder), *operands, strict=True)]
        return (_build_mask if is_comparison else cgutils.pack_array)(builder, parts)

    type_callable(function)(lambda context: infer_type)
    for operands in product([_VectorType, types.Number], repeat=2):
        if _VectorType in operands:
            lower_builtin(function, *operands)(lower_operation)


for _name in "add", "sub", "mul":
    _register_operation(getattr(operator, _name), partial(_apply_instruction, _name))
    _register_operation(getattr(operator, f"i{_name}"), partial(_apply_instruction, _name))
_register_operation(operator.truediv, partial(_apply_instruction, "div"))
_register_operation(min, partial(_select_lanes, "<"))
_register_operation(max, partial(_select_lanes, ">"))
_register_operation(operator.lt, partial(_compare_lanes, "<"), is_comparison=True)
_register_operation(operator.le, partial(_compare_lanes, "<="), is_comparison=True)


@type_callable(abs)
def _type_abs(context: Any) -> Any:
    return lambda value: value if value == _VectorType(types.int32) else None


@lower_builtin(abs, _VectorType)
def _lower_abs(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    parts = [
        _select_lanes(">", builder, part, builder.sub(part.type(None), part))
        for part in cgutils.unpack_tuple(builder, arguments[0])
    ]
    return cgutils.pack_array(builder, parts)
