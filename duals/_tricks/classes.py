"""Changing the class of a live object of ours.

docs/adapt.md promises that any float array which adapted code makes takes writes, and so do its views. At the
first write of one of our numbers, every name that the user has for it must come to mean a handle. Python
cannot rebind those names, and a proxy would not be the handle that the rest of the package reads directly.
Likewise ``np.array([t, u])`` keeps the very stand-in for a Python float, which must then act as NumPy's. And
``np.percentile([a, b], 30)`` writes to a hand-built short number, which must then be an ordinary handle.
"""

from collections.abc import Callable

# Assignment would not do: our stand-ins have a `__class__` of their own, to answer `isinstance`.
set_class: Callable[[object, type], None] = vars(object)["__class__"].__set__
