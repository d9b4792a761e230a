"""A quicker way through Numba for functions that only kernels call.

Numba optimises every function and makes machine code of it, and does both again in each caller that links it. A
helper's own machine code never runs, so here it is left as it was lowered, and optimised once, inside its kernel.

Numba also tests every signed index for being negative, which costs a tight loop up to half its speed. Here computed
indices are taken as unsigned, so kernels must not rely on negative ones. A constant alone, as in x[-1], works as ever.
"""

from typing import Any

from numba import types
from numba.core import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonTypeInference

# Passes for what kernels never use: closures, with-blocks, array expressions, literal arguments and Numba's inlining.
_UNUSED = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "InlineOverloads"),
    *("FindLiterallyCalls", "LiteralUnroll", "LiteralPropagationSubPipelinePass", "NopythonRewrites"),
    *("RewriteDynamicRaises", "DumpParforDiagnostics"),
}


def _unsigned(index: Any) -> Any:
    """The type of an index, with its signed integers taken as unsigned."""
    if isinstance(index, types.BaseTuple):
        return types.BaseTuple.from_types([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


def _callers_first(libraries: list[Any]) -> list[Any]:
    """These and all their `callees`, each after its callers, since the linker drops what nothing calls yet."""
    finished: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in finished:
            for callee in getattr(library, "callees", ()):
                visit(callee)
            finished[library] = None

    for library in libraries:
        visit(library)
    return list(reversed(finished))


@register_pass(mutates_CFG=False, analysis_only=True)
class UnsignedIndices(FunctionPass):
    _name = "fastpmdp_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for access, signature in list(state.calltypes.items()):
            is_access = isinstance(access, ir.SetItem) or getattr(access, "op", None) == "getitem"
            if is_access and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[access]
                state.calltypes[access] = signature.replace(args=(array, _unsigned(index), *value))
        return False


class Part:
    """A library to link without its callees, so that a helper is not copied into every caller on the way."""

    def __init__(self, library: Any) -> None:
        self.library = library
        self._reload_init: set[Any] = getattr(library, "_reload_init", set())

    def _get_module_for_linking(self) -> Any:
        return JITCodeLibrary._get_module_for_linking(self.library)


class Once(JITCodeLibrary):
    """Without the two early rounds of optimisation, which serve reference counting."""

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        self._linking_libraries = [Part(library) for library in _callers_first(self._linking_libraries)]
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = self._codegen._module_pass_manager()
        if isinstance(passes, tuple):  # later releases add a builder
            passes[0].run(self._final_module, passes[1])
        else:
            passes.run(self._final_module)


class Unbuilt(Once):
    codegen = property(lambda self: self)  # Numba asks it for `set_env` alone

    def finalize(self) -> None:
        self.callees, self._linking_libraries = self._linking_libraries, []
        super().finalize()

    def _get_module_for_linking(self) -> Any:
        """With all its callees, for a caller that goes through Numba's own pipeline."""
        itself, *callees = map(Part, _callers_first([self]))
        whole = itself._get_module_for_linking().clone()
        for callee in callees:
            whole.link_in(callee._get_module_for_linking(), preserve=True)
        return whole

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
        passes.add_pass_after(UnsignedIndices, NopythonTypeInference)
        passes.finalize()
        return [passes]


class ForHelpers(ForKernels):
    library = Unbuilt
