"""For each linear, bilinear and general operation, NumPy code that reaches it from a 3 x 3 x 3 array."""

import importlib
import pkgutil

EXAMPLES = {
    name: example
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for name, example in importlib.import_module(module.name).EXAMPLES.items()
}
