"""A quicker way through Numba for functions that only kernels call.

Numba optimises every function and makes machine code of it, and does both again in each caller that links it. A
helper's own machine code never runs, so here it is left as it was lowered, and optimised once, inside its kernel.
That takes private parts of Numba. Releases that were not tested get the ordinary pipeline, which is only slower.
"""

from typing import Any

import numba

_TESTED = ((0, 60), (0, 68))
# Passes for what kernels never use: closures, with-blocks, array expressions, literal arguments and Numba's inlining.
_UNUSED = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "InlineOverloads"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "NopythonRewrites"),
    *("RewriteDynamicRaises", "DumpParforDiagnostics"),
}


def _lean_compilers() -> tuple[type, type]:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

    class Once(JITCodeLibrary):
        """Without the two early rounds of optimisation, which serve reference counting."""

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            passes = self._codegen._module_pass_manager()
            passes[0].run(self._final_module, passes[1]) if isinstance(passes, tuple) else passes.run(
                self._final_module
            )

    class Unbuilt(Once):
        codegen = property(lambda self: self)  # Numba asks it for `set_env` alone

        def set_env(self, name: str, environment: object) -> None:
            """Only code that makes Python objects reads its environment."""

        def get_pointer_to_function(self, name: str) -> int:
            self._ensure_finalized()
            return 0

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

    class ForKernels(Compiler):
        library = Once

        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self.state.library = self.library(self.state.targetctx.codegen(), "fastpmdp")
            self.state.library.enable_object_caching()

        def define_pipelines(self) -> list[Any]:
            (passes,) = super().define_pipelines()
            passes.passes = [(step, text) for step, text in passes.passes if step.__name__ not in _UNUSED]
            passes.finalize()
            return [passes]

    class ForHelpers(ForKernels):
        library = Unbuilt

    return ForKernels, ForHelpers


_release = tuple(int(part) for part in numba.__version__.split(".")[:2])
FOR_KERNELS, FOR_HELPERS = (
    [{"pipeline_class": cls} for cls in _lean_compilers()] if _TESTED[0] <= _release <= _TESTED[1] else ({}, {})
)
