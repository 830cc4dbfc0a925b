"""Python functions written at run time. Objects go in by reference, so no user's text is ever executed."""

from collections.abc import Callable, Iterable
from typing import Any

FILENAME = "<duals.jit>"


class Script:
    def __init__(self, **named: Any) -> None:
        self._objects: dict[str, Any] = {"__name__": __name__, **named}
        self._names: dict[int, str] = {}

    def refer(self, thing: Any) -> str:
        """The name by which the function knows `thing`."""
        name = self._names.setdefault(id(thing), f"g{len(self._objects)}")
        self._objects[name] = thing
        return name

    def function(
        self, parameters: Iterable[str], body: Iterable[str], file: str = FILENAME
    ) -> Callable[..., Any]:
        source = "\n    ".join([f"def run({', '.join(parameters)}):", *body])
        exec(compile(source, file, "exec"), self._objects)
        run: Callable[..., Any] = self._objects.pop("run")  # no cycle, so it is freed at once
        return run
