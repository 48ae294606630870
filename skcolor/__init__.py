"""Object category recognition from color and region features, for scikit-learn."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, to keep the import quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # It needs matplotlib, and `from skcolor import *` must not.
__version__ = "0.2.0"
