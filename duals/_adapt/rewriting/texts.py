"""Where the source of a code object may be. These are guesses, used only if they compile alike."""

import ast
import contextlib
import inspect
import linecache
import sys
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any

_MAGICS = ("<timed ", "<magic-timeit")  # IPython keeps no source under these names


def texts_of(code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    filename = code.co_filename
    yield "".join(linecache.getlines(filename, namespace))  # as Python last read it
    with contextlib.suppress(OSError):
        yield "" if filename == "<string>" else "".join(inspect.findsource(code)[0])  # as it is now
    if filename.startswith("<frozen "):
        module = sys.modules.get(filename.removeprefix("<frozen ").removesuffix(">"))
        yield "".join(linecache.getlines(getattr(module, "__file__", "")))
    elif filename.startswith(_MAGICS):
        yield from _bodies_of_magics(code.co_name.strip("<>"))
    elif filename == "<string>" and sys.argv[:1] == ["-c"]:
        for argument in sys.orig_argv[1:]:
            yield from (argument, textwrap.dedent(argument))
    # From Python 3.13 on, what was typed at the prompt.
    for key, entry in list(getattr(linecache, "_interactive_cache", {}).items()):
        if key[0] == filename:
            yield "".join(entry[2])


def _bodies_of_magics(word: str) -> Iterator[str]:
    """IPython has kept each cell as a call, such as ``run_cell_magic("time", "", "the text")``."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cells = ["".join(entry[2]) for entry in list(linecache.cache.values()) if len(entry) > 2]
    for cell in reversed(cells):
        if "get_ipython().run_" in cell and word in cell:
            with contextlib.suppress(SyntaxError):
                for node in ast.walk(ast.parse(cell)):
                    if isinstance(node, ast.Constant) and type(node.value) is str and word in node.value:
                        yield shell.transform_cell(node.value) if shell else node.value
