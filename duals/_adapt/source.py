"""From a code object to its rewritten twin, by way of its source.

The source is compiled twice, plain and rewritten. The plain copy that equals the running code
tells two lambdas on a line apart, and proves that the file has not been edited since.
"""

import __future__

import ast
import contextlib
import copy
import dis
import functools
import inspect
import linecache
import threading
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any, Literal

# A constant in the rewritten code, swapped for the runtime module: the user's globals gain no name.
_MARKER = "<the runtime of duals.adapt>"

Twin = CodeType | Literal["missing", "edited", "rewritten"]
_twins: dict[int, Twin] = {}  # by identity, since equal code objects can come from different files
_compiling = threading.RLock()  # two threads in `catch_warnings` would corrupt the filters


def _hook(name: str, argument: ast.expr, at: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Constant(_MARKER), name, ast.Load())
    return ast.fix_missing_locations(ast.copy_location(ast.Call(function, [argument], []), at))


def _is_literal(node: ast.AST) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


class _Rewriter(ast.NodeTransformer):
    """``f(x)`` becomes ``callee(f)(x)``, ``a[i]`` ``indexed(a)[i]``, and ``a * b`` ``adopt([a * b])``.

    The call itself stays in the user's frame, where `super`, `locals` and warnings expect it.
    """

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, ast.pattern) else super().visit(node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        fields = [name for name in ("annotation", "returns") if getattr(node, name, None)]
        annotations = {name: copy.deepcopy(getattr(node, name)) for name in fields}
        vars(super().generic_visit(node)).update(annotations)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        asks_type = getattr(node.func, "id", None) == "type" and len(node.args) == 1
        node.func = _hook("type_of" if asks_type else "callee", node.func, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if not _is_literal(node.slice) or not isinstance(node.ctx, ast.Load):
            node.value = _hook("indexed", node.value, node.value)
        return node

    def visit_BinOp(self, node: ast.expr) -> ast.expr:
        if _is_literal(node):
            return self._operands(node)
        return _hook("adopt", ast.List([self._operands(node)], ast.Load()), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return self._operands(node) if isinstance(node.op, ast.Not) else self.visit_BinOp(node)

    def _operands(self, node: ast.expr) -> ast.expr:
        """Rewrite inside a formula. Only its final result can be written to."""
        if not isinstance(node, ast.BinOp | ast.UnaryOp):
            return self.visit(node)  # type: ignore[no-any-return]
        for name in ("left", "right", "operand"):
            if hasattr(node, name):
                setattr(node, name, self._operands(getattr(node, name)))
        return node


def _compile(statements: list[ast.stmt], filename: str, flags: int) -> CodeType:
    with warnings.catch_warnings(action="ignore"):  # the user saw these at import
        module = ast.Module(statements, [])
        code: CodeType = compile(module, filename, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    return code


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text).body


@functools.lru_cache(maxsize=32)
def _whole_file(text: str, filename: str, flags: int) -> CodeType:
    return _compile(_parse(text), filename, flags)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _namesakes(module: CodeType, code: CodeType) -> list[CodeType]:
    place = code.co_qualname, code.co_firstlineno
    return [other for other in _nested(module) if (other.co_qualname, other.co_firstlineno) == place]


def _outline(code: CodeType, skipped: set[int]) -> set[Any]:
    """The names, constants and operators of `code`, each with its place, outside the `skipped` lines."""
    named = {*dis.hasconst, *dis.hasname}
    return {
        (step.positions, repr(step.argval) if step.opcode in named else step.argrepr)
        for part in (code, *_nested(code))
        for step in dis.get_instructions(part)
        if (step.opcode in named or step.opname.endswith("_OP"))
        and step.argval is not None
        and not isinstance(step.argval, CodeType)
        and step.positions
        and step.positions.lineno not in skipped
    }


def _same(plain: CodeType, code: CodeType, statements: list[ast.stmt]) -> bool:
    if plain == code:
        return True
    if not any("@pytest_ar" in part.co_names for part in (code, *_nested(code))):
        return False
    # pytest compiles assertions in its own way, so compare everything else.
    asserts = (node for top in statements for node in ast.walk(top) if isinstance(node, ast.Assert))
    skipped = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return plain.co_freevars == code.co_freevars and _outline(plain, skipped) == _outline(code, skipped)


def _spans(statement: ast.stmt, line: int) -> bool:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return first <= line <= (statement.end_lineno or first)


def _rewrite(code: CodeType, text: str) -> CodeType | None:
    filename, flags = code.co_filename, code.co_flags & __future__.annotations.compiler_flag
    statements = [statement for statement in _parse(text) if _spans(statement, code.co_firstlineno)]
    # A notebook compiles each statement alone, which gives other bytecode than a whole file does.
    for module in (_compile(statements, filename, flags), _whole_file(text, filename, flags)):
        for at, plain in enumerate(_namesakes(module, code)):
            if _same(plain, code, statements):
                rewritten = [_Rewriter().visit(statement) for statement in copy.deepcopy(statements)]
                return _namesakes(_compile(rewritten, filename, flags), code)[at]
    return None


def _texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    """The source as Python last read it, and then as it is now."""
    yield "".join(linecache.getlines(code.co_filename, namespace))
    with contextlib.suppress(OSError):
        yield "".join(inspect.findsource(code)[0])


def _remember(code: CodeType, twin: Twin) -> Twin:
    _twins[id(code)] = twin
    weakref.finalize(code, _twins.pop, id(code), None)
    return twin


def _linked(code: CodeType, runtime: ModuleType) -> CodeType:
    def link(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _linked(constant, runtime)
        return runtime if type(constant) is str and constant == _MARKER else constant

    linked = code.replace(co_consts=tuple(map(link, code.co_consts)))
    _remember(linked, "rewritten")
    return linked


def is_rewritten(code: CodeType) -> bool:
    return _twins.get(id(code)) == "rewritten"


def twin_of(code: CodeType, namespace: dict[str, Any], runtime: ModuleType) -> Twin:
    """The rewritten form of `code`, or the reason why it has none."""
    twin = _twins.get(id(code))
    if twin is not None:
        return twin
    twin = "missing"
    for text in filter(None, _texts(code, namespace)):
        twin = "edited"
        with _compiling, contextlib.suppress(SyntaxError):
            if rewritten := _rewrite(code, text):
                return _remember(code, _linked(rewritten, runtime))
    return _remember(code, twin)
