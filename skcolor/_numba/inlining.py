"""A compiler pipeline for functions that are only ever inlined.

numba optimizes every function, with all its callees, and generates machine code for it. A function
at depth n of a call tree is therefore optimized n times. This pipeline stops at LLVM IR, which the
outermost function links in and optimizes once.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    """LLVM IR that is never added to the execution engine."""

    @property
    def codegen(self) -> Any:
        # numba stores a finalized function's environment in its machine code.
        return SimpleNamespace(set_env=lambda name, env: None) if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):
    """numba's default pipeline, without module optimization and code generation."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
