"""psitrial: adaptive clinical trials with several endpoints.

`design`, `boundaries`, `simulate`, `analyse` and `verify` need no server. `Client` talks to one. Each raises
a `PsitrialError` for bad input. docs/library.md is the guide.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"
__all__ = ["Client", "Invalid", "PsitrialError", "analyse", "boundaries", "design", "simulate", "verify"]

if TYPE_CHECKING:
    from psitrial.client import Client
    from psitrial.errors import Invalid, PsitrialError
    from psitrial.library.functions import analyse, boundaries, design, simulate, verify
else:
    _MODULES = {"Client": "client", "Invalid": "errors", "PsitrialError": "errors"}

    def __getattr__(name: str) -> object:
        # On first use, so that the client and the commands start without NumPy and Numba.
        if name not in __all__:
            raise AttributeError(f"module 'psitrial' has no attribute {name!r}")
        return getattr(import_module(f"psitrial.{_MODULES.get(name, 'library.functions')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
