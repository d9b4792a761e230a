"""Power laws, as the package's top level offers them."""

from ..reporting.fit import Fit, fit_exponent

__all__ = ["Fit", "fit_exponent"]
