"""Numba's pipeline, adapted to kernels that consist of many small functions of named tuples.

By default, Numba generates machine code for every such function, and passes it each field of each
array as a separate argument. Most of the compilation time would go into code that is never run.
"""

from collections import Counter
from typing import Any

from numba.core import codegen, compiler, datamodel, ir, lowering, typed_passes, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.datamodel.models import TupleModel, UniTupleModel
from numba.core.types.containers import NamedTuple, NamedUniTuple, UniTuple


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):  # type: ignore[misc]
    """Type array indices as unsigned, which removes the wraparound check from each access."""

    _name = "manywatt_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            is_access = isinstance(node, ir.SetItem) or getattr(node, "op", None) == "getitem"
            if is_access and isinstance(signature.args[0], types.Array):
                array, index, *value = state.calltypes.pop(node).args
                state.calltypes[node] = signature.replace(
                    args=(array, _make_unsigned(index), *value)
                )
        return True


def _make_unsigned(index: Any) -> Any:
    if isinstance(index, UniTuple):
        return UniTuple(_make_unsigned(index.dtype), index.count)
    return types.uintp if isinstance(index, types.Integer) else index


def _register_aggregate_model(tuple_type: Any, default_model: Any) -> None:
    """Pass this package's tuples of `tuple_type` as one argument. Others keep `default_model`."""

    class AggregateModel(default_model):  # type: ignore[misc]
        def get_argument_type(self) -> Any:
            return self.get_value_type()

        def as_argument(self, builder: Any, value: Any) -> Any:
            return value

        from_argument = as_argument

    def create_model(manager: Any, numba_type: Any) -> Any:
        is_own = numba_type.instance_class.__module__.startswith("manywatt.")
        return (AggregateModel if is_own else default_model)(manager, numba_type)

    datamodel.default_manager.register(tuple_type, create_model)


_register_aggregate_model(NamedTuple, TupleModel)
_register_aggregate_model(NamedUniTuple, UniTupleModel)


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, ir_module: Any) -> None:
        """Leave the wrapper unoptimised. It only unboxes arguments, and exceeds most kernels."""
        if ir_module.name == "wrapper":
            for function in ir_module.functions:
                if function.name.startswith("_ZN7cpython"):
                    function.attributes.update(["optnone", "noinline"])
        super().add_ir_module(ir_module)


@register_pass(mutates_CFG=True, analysis_only=False)
class _KernelLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "manywatt_kernel_lowering"

    def run_pass(self, state: Any) -> bool:
        state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return bool(super().run_pass(state))


class _InlineLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM IR for linking only. Module passes and code generation run once, in the kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InlineLower(lowering.Lower):  # type: ignore[misc]
    def _find_singly_assigned_variable(self) -> None:
        """Give the entry block's constants no stack slot. Valid without reference counting."""
        super()._find_singly_assigned_variable()
        targets = {
            label: [assignment.target.name for assignment in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter([*names for names in targets.values()])
        self._singly_assigned_vars |= {name for name in targets[min(targets)] if counts[name] == 1}


@register_pass(mutates_CFG=True, analysis_only=False)
class _InlineLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "manywatt_inline_lowering"
    lowering_class = _InlineLower

    def run_pass(self, state: Any) -> bool:
        state.library = _InlineLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        super().run_pass(state)
        # The entry point is only a key, but the dispatcher requires a builtin function.
        entry_point = object().__dir__
        state.cr = state.cr._replace(cfunc=entry_point)
        state.targetctx.insert_user_function(entry_point, state.cr.fndesc, [state.library])
        return True


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """The `pipeline_class` of a function that Python calls."""

    lowering_pass: Any = _KernelLowering

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_UnsignedIndices, typed_passes.NopythonRewrites)
        pipeline.passes = [
            (self.lowering_pass if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class InlineCompiler(KernelCompiler):
    """The `pipeline_class` of a function that is only ever inlined into kernels."""

    lowering_pass = _InlineLowering
