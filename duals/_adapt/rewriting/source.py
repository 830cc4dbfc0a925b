"""From a code object to its rewritten twin, by way of its source.

The source is compiled twice, plain and rewritten. The plain copy that equals the running code
tells two lambdas on a line apart, and proves that the file has not been edited since.
"""

import __future__

import ast
import bisect
import contextlib
import dis
import functools
import importlib
import io
import itertools
import sys
import threading
import warnings
import weakref
from collections.abc import Hashable
from types import CodeType
from typing import Any, Literal

from duals._adapt.rewriting.rewriter import MARKER, PARAMETER, Rewriter
from duals._adapt.rewriting.texts import texts_of
from duals._core.codes import nested
from duals._tricks.callers import unwatched

Twin = CodeType | Literal["missing", "edited", "deep", "rewritten"]
Pass = Any  # None, or the class of a NodeTransformer that a tree goes through first
# By the pass and by identity, since equal code objects can come from different files.
_twins: dict[tuple[Pass, int], Twin] = {}
_sources: dict[int, weakref.ref[CodeType]] = {}  # for all rewritten code, the function that it has come from
_originals: dict[int, CodeType] = {}  # of the functions that rewritten code defines
_compiling = threading.RLock()  # two threads in `catch_warnings` would corrupt the filters
_FUTURE = __future__.annotations.compiler_flag
_serial = itertools.count(1)


def _compile(statements: list[ast.stmt] | str, filename: str, flags: int) -> CodeType:
    with warnings.catch_warnings(action="ignore"):  # the user saw these at import
        module = statements if isinstance(statements, str) else ast.Module(statements, [])
        code: CodeType = compile(module, filename, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    return code


def _parse(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text).body


def _first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


@functools.lru_cache(maxsize=64)
def _starts(text: str) -> list[int]:
    """The lines on which a statement begins, and no earlier one goes on. A large tree is slow to keep."""
    pairs = itertools.pairwise(_parse(text))
    return [1, *(_first_line(b) for a, b in pairs if _first_line(b) > (a.end_lineno or 0)), sys.maxsize]


def _around(text: str, line: int) -> list[ast.stmt]:
    """A fresh tree of the statements that have this `line`, and of a class only those members."""
    first, end = _starts(text)[(at := bisect.bisect(_starts(text), max(line, 1))) - 1 : at + 1]
    lines = io.StringIO(text, newline="").readlines()[first - 1 : end - 1]
    statements = [x for x in _parse("\n" * (first - 1) + "".join(lines)) if _spans(x, line)]
    for x in statements:
        if isinstance(x, ast.ClassDef):
            x.body = [member for member in x.body if _spans(member, line)] or x.body
    return statements


@functools.lru_cache(maxsize=64)
def _whole_file(text: str, filename: str, flags: int) -> CodeType:
    return _compile(text, filename, flags)


def _namesakes(module: CodeType, code: CodeType) -> list[CodeType]:
    place = code.co_qualname, code.co_firstlineno
    _, *parts = nested(module)
    return [x for x in parts if (x.co_qualname, x.co_firstlineno) == place and not _is_a_block(x)]


def _is_a_block(code: CodeType) -> bool:
    return code.co_varnames[:1] == (PARAMETER,)


def _renamed(code: CodeType, qualname: str) -> CodeType:
    """With names that leave out the blocks, each of which goes by that of its function."""

    def part(x: Any) -> Any:
        if not isinstance(x, CodeType):
            return x
        is_inside = x.co_qualname.startswith(code.co_qualname)
        own = qualname + x.co_qualname.removeprefix(code.co_qualname) if is_inside else x.co_qualname
        return _renamed(x.replace(co_name=code.co_name), qualname) if _is_a_block(x) else _renamed(x, own)

    return code.replace(co_qualname=qualname, co_consts=tuple(map(part, code.co_consts)))


def _outline(code: CodeType, skipped: set[int]) -> set[Any]:
    """The names, constants and operators of `code`, each with its place, outside the `skipped` lines."""
    named = {*dis.hasconst, *dis.hasname}
    return {
        (step.positions, repr(step.argval) if step.opcode in named else step.argrepr)
        for part in nested(code)
        for step in dis.get_instructions(part)
        if (step.opcode in named or step.opname.endswith("_OP"))
        and step.argval is not None
        and not isinstance(step.argval, CodeType)
        and step.positions
        and step.positions.lineno not in skipped
    }


def _same(plain: CodeType, code: CodeType, skipped: set[int]) -> bool:
    if plain == code:
        return True
    if not any("@pytest_ar" in part.co_names for part in nested(code)):
        return False
    # pytest compiles assertions in its own way, so compare all but their `skipped` lines.
    return plain.co_freevars == code.co_freevars and _outline(plain, skipped) == _outline(code, skipped)


def _spans(statement: ast.stmt, line: int) -> bool:
    return _first_line(statement) <= line <= (statement.end_lineno or statement.lineno)


def _enclosure(code: CodeType) -> str:
    """The start of a function like that in which ``%%timeit`` runs a cell."""
    variables = "".join(f"{name} = " for name in code.co_freevars if name != "__class__")
    return f"def {code.co_qualname.partition('.')[0]}(): {variables}None"


def _compiled(
    statements: list[ast.stmt], around: str, filename: str, flags: int, first: Pass
) -> list[CodeType]:
    """The `statements`, plain and rewritten."""
    if around:
        function: Any = ast.parse(around).body[0]
        function.body += statements
        statements = [function]
    plain = _compile(statements, filename, flags)
    statements = list(map(first().visit, statements)) if first else statements
    rewritten = _compile(list(map(Rewriter(flags).visit, statements)), filename, flags)
    return [plain, _renamed(rewritten, rewritten.co_qualname)]


def _rewrite(code: CodeType, text: str, first: Pass) -> CodeType | None:
    filename, flags = code.co_filename, code.co_flags & _FUTURE
    found = _around(text, code.co_firstlineno)
    asserts = (node for top in found for node in ast.walk(top) if isinstance(node, ast.Assert))
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    around = _enclosure(code) if filename == "<magic-timeit>" else ""
    alone, rewritten = _compiled(found, around, filename, flags, first)
    # A notebook compiles each statement alone, which gives other bytecode than a whole file does.
    for is_whole in (False, True):
        codes = _whole_file(text, filename, flags) if is_whole else alone
        for at, plain in enumerate(_namesakes(codes, code)):
            if _same(plain, code, skipped):
                return _namesakes(rewritten, code)[at]
    return None


def _remember(table: dict[Any, Any], code: CodeType, entry: Any, key: Hashable = None) -> None:
    table[key := key or id(code)] = entry
    weakref.finalize(code, table.pop, key, None)


def _link(constant: Any) -> Any:
    if type(constant) is str and constant.startswith(MARKER) and constant != MARKER:
        return importlib.import_module(constant.removeprefix(MARKER))
    if not isinstance(constant, CodeType):
        return constant
    return constant.replace(co_consts=tuple(map(_link, constant.co_consts)))


def _linked(rewritten: CodeType, plain: CodeType) -> CodeType:
    linked: CodeType = _link(rewritten)
    for part in nested(linked):
        _remember(_sources, part, weakref.ref(plain))
        ours, theirs = _namesakes(linked, part), _namesakes(plain, part)
        if len(ours) == len(theirs) and part is not linked and not _is_a_block(part):
            _remember(_originals, part, theirs[list(map(id, ours)).index(id(part))])
    return linked


def is_rewritten(code: CodeType) -> bool:
    return id(code) in _sources


def source_of(code: CodeType) -> CodeType | None:
    """That of the function whose rewriting has made `code`."""
    return _sources[id(code)]() if id(code) in _sources else None


def original_of(code: CodeType) -> CodeType:
    """What a function that was defined by rewritten code would otherwise have had."""
    return _originals.get(id(code), code)


def twin_of(code: CodeType, namespace: dict[str, Any], first: Pass = None) -> Twin:
    """The rewritten form of `code`, or the reason why it has none."""
    twin = "rewritten" if id(code) in _sources else _twins.get((first, id(code)))
    if twin is not None:
        return twin
    twin = "missing"
    for text in filter(None, texts_of(code, namespace)):
        twin = "missing" if code.co_filename.startswith("<") else "edited"
        try:
            with _compiling, unwatched(), contextlib.suppress(SyntaxError, ValueError):
                if rewritten := _rewrite(code, text, first):
                    twin = _linked(rewritten, code)
                    break
        except RecursionError:
            twin = "deep"
            break
    _remember(_twins, code, twin, (first, id(code)))
    return twin


@functools.lru_cache(maxsize=256)
def _from_text(text: str | bytes, mode: str, flags: int) -> CodeType:
    filename = f"<string {next(_serial)}>"  # `jit` knows rewritten code by its file and name
    with _compiling, warnings.catch_warnings(action="ignore"):
        plain = compile(text, filename, mode, flags, True)
        tree = Rewriter(plain.co_flags & _FUTURE).visit(ast.parse(text, filename, mode))
        return _linked(compile(tree, filename, mode, flags, True), plain)


def evaluated(function: Any, text: Any, flags: int) -> Any:
    """What adapted code passes to `eval` or `exec` in place of `text`."""
    if (function is not eval and function is not exec) or type(text) not in (str, bytes):
        return text
    stripped = text.lstrip(" \t" if type(text) is str else b" \t") if function is eval else text
    try:
        return _from_text(stripped, function.__name__, flags)
    except (SyntaxError, ValueError, RecursionError):
        return text  # for Python to report
