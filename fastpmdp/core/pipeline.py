"""A quicker way through Numba for functions that only kernels call.

Numba optimises every function and makes machine code of it, and does both again in each caller that links it. A
helper's own machine code never runs, so here it is left as it was lowered, and optimised once, inside its kernel.
That takes private parts of Numba. Releases that were not tested get the ordinary pipeline, which is only slower.
"""

from typing import Any

import numba

_TESTED = ((0, 61), (0, 68))


def _lean_compiler() -> type:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

    class Unbuilt(JITCodeLibrary):
        codegen = property(lambda self: self)  # Numba asks it for `set_env` alone

        def set_env(self, name: str, environment: object) -> None:
            """Only code that makes Python objects reads its environment."""

        def get_pointer_to_function(self, name: str) -> int:
            self._ensure_finalized()
            return 0

        def _optimize_functions(self, module: object) -> None:
            pass

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True

    class Lean(Compiler):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self.state.library = Unbuilt(self.state.targetctx.codegen(), "helper")

    return Lean


_release = tuple(int(part) for part in numba.__version__.split(".")[:2])
OPTIONS = {"pipeline_class": _lean_compiler()} if _TESTED[0] <= _release <= _TESTED[1] else {}
