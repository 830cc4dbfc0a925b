"""Starting a thread on an adapted copy of its `run`.

docs/adapt.md promises to follow a function that is passed to a thread. A subclass, a target and a timer all
begin at `run`, which `Thread.start` looks up on the user's own object, in the new thread, and takes no
argument for. So the object has another `run` for that moment.
"""

import threading
from collections.abc import Callable


def start_with(thread: threading.Thread, adapted_run: Callable[[], object]) -> None:
    attributes = vars(thread)
    before = attributes.get("run")

    def restore() -> None:
        if attributes.pop("run", None) and before is not None:
            attributes["run"] = before

    def run() -> None:
        restore()
        adapted_run()

    attributes["run"] = run
    try:
        threading.Thread.start(thread)
    except RuntimeError:
        restore()
        raise
