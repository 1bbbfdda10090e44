"""Numba compilation of hot loops."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding as llvm
from numba.core import event, types
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from manywatt.compiled import pipeline


class _KernelLoader(CompileResultCacheImpl):  # type: ignore[misc]
    def rebuild(self, target_context: Any, payload: Any) -> Any:
        """Load the machine code. Parse the bitcode only if a new kernel calls this one."""
        (name, kind, (machine_code, bitcode)), descriptor, *fields = payload
        stub = f'define void @"{descriptor.llvm_cpython_wrapper_name}"() {{ ret void }}'
        library = name, kind, (machine_code, llvm.parse_assembly(stub).as_bitcode())
        result = super().rebuild(target_context, (library, descriptor, *fields, ()))
        result.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, bitcode))
        return result

    def reduce(self, result: Any) -> Any:
        """Omit the callees' environments, which only code that handles Python objects reads."""
        return super().reduce(result)[:-1]


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _KernelLoader

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, so an upgrade could leave old callees in use.
        # It compares `_version` before it unpickles types, whose classes may have been renamed.
        files = function.__code__.co_filename, __file__, pipeline.__file__
        sources = sorted({*map(Path, files), *_find_callee_sources(function)})
        stamps = [(status.st_mtime, status.st_size) for status in map(Path.stat, sources)]
        self._cache_file._version = self._cache_file._version, stamps

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Omit the import of Numba's implementations and of SciPy, which only compilation needs."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _CompilationLogger(event.Listener):  # type: ignore[misc]
    """Log the first compilation. Loading a kernel from the cache raises no event."""

    has_logged = False

    def on_start(self, compilation: object) -> None:
        if not self.has_logged:
            self.has_logged = True
            logging.getLogger(__name__).info(
                "Compiling for this machine. Later runs reuse the result and start quickly."
            )

    def on_end(self, compilation: object) -> None:
        pass


event.register("numba:compile", _CompilationLogger())
_compile = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, with a disk cache and without holding the GIL.

    Here and under `inline`, only a constant index may be negative, as in `times[-1]`.
    """
    compiled = _compile(nogil=True, pipeline_class=pipeline.KernelCompiler)(function)
    if is_jitted(compiled):
        with suppress(RuntimeError):  # Numba found no writable cache directory.
            compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def inline[Function: Callable[..., Any]](
    function: Function, *, any_order: bool = False
) -> Function:
    """Compile a part of a kernel. It is inlined, cannot allocate, and Python cannot call it.

    Without `_nrt=False` every call would count references to each array that it is handed.
    `any_order` lets sums be regrouped, which vector instructions need.
    """
    inlined = _compile(
        fastmath={"reassoc", "nsz"} if any_order else False,
        forceinline=True,
        no_cpython_wrapper=True,
        pipeline_class=pipeline.InlineCompiler,
        _nrt=False,
    )(function)
    if is_jitted(inlined):
        get_template = inlined.get_call_template
        inlined.get_call_template = lambda args, kws: get_template([*map(_widen_type, args)], kws)
    return cast(Function, inlined)


def _widen_type(numba_type: Any) -> Any:
    """Map literals and narrow integers to one type, so that a function is compiled only once."""
    numba_type = types.misc.unliteral(numba_type)
    is_narrow = isinstance(numba_type, types.Integer) and numba_type != types.uint64
    return types.int64 if is_narrow else numba_type


def _find_callee_sources(function: Callable[..., Any]) -> set[Path]:
    """Return the source files of the kernels that `function`'s module imports transitively."""
    imported = {
        value.__module__: value.py_func
        for value in function.__globals__.values()
        if is_jitted(value) and value.__module__ != function.__module__
    }.values()
    return {Path(callee.__code__.co_filename) for callee in imported}.union(
        *map(_find_callee_sources, imported)
    )
