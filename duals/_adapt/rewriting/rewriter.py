"""Rewriting a syntax tree, so that each step that may run the user's code or read an array asks us first."""

import ast
import copy
import itertools
from typing import Any

# A constant that starts so is swapped for one of our modules: the user's globals gain no name.
MARKER = "<the runtime of duals.adapt> "
PARAMETER = "<item>"  # the first of each function that is only a part of one of the user's

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}


class _Direct(ast.Attribute):
    """One of our functions, in a tree that is yet to be rewritten."""


def _hook(path: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    return direct_hook(f"duals._adapt.{path}", at, *arguments)


def direct_hook(path: str, at: ast.AST, *arguments: Any) -> ast.expr:
    module, name = path.rsplit(".", 1)
    home = ast.copy_location(ast.Constant(MARKER + module), at)
    function = ast.copy_location(_Direct(home, name, ast.Load()), at)
    # Python would otherwise report a method call at the last line of the expression.
    function.end_lineno, function.end_col_offset = function.lineno, function.col_offset
    placed = [x if hasattr(x, "lineno") else ast.copy_location(x, at) for x in arguments]
    return ast.copy_location(ast.Call(function, placed, []), at)


def _operation(operator: ast.AST, at: ast.AST, *operands: ast.expr, prefix: str = "") -> ast.expr:
    return _hook(f"runtime.operators.do_{prefix}{_OPERATORS[type(operator)]}", at, *operands)


def _is_literal(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp):
        return _is_literal(node.right) and _is_literal(node.left)
    return _is_literal(node.operand) if isinstance(node, ast.UnaryOp) else isinstance(node, ast.Constant)


def _iterated(node: ast.expr) -> ast.expr:
    is_display = isinstance(node, ast.Tuple | ast.List | ast.GeneratorExp | ast.ListComp)
    return node if is_display else _hook("runtime.protocols.iterated", node, node)


def _pattern(target: ast.expr) -> Any:
    """How `target` takes a value apart, as far as any star: a tuple of the same for each part, or None."""
    if not isinstance(target, ast.Tuple | ast.List):
        return None
    return tuple(map(_pattern, itertools.takewhile(lambda x: not isinstance(x, ast.Starred), target.elts)))


def _tested(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.BoolOp):
        node.values = list(map(_tested, node.values))
    elif not isinstance(node, ast.Compare | ast.Constant | ast.UnaryOp):
        return _hook("runtime.operators.operand", node, node)
    return node


class Rewriter(ast.NodeTransformer):
    """``f(x)`` becomes ``callee(f)(x)``, ``a.b`` ``owner(a, "b").b``, and ``a * b`` ``do_mul(a, b)``.

    A call itself stays in the user's frame, where `super`, `locals` and warnings expect it.
    """

    def __init__(self, flags: int) -> None:
        self._flags = flags  # of the code's `__future__` imports, which text that it runs inherits

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, ast.pattern) else super().visit(node)

    def generic_visit(self, node: Any) -> Any:
        fields = [name for name in ("annotation", "returns") if getattr(node, name, None)]
        annotations = {name: copy.deepcopy(getattr(node, name)) for name in fields}
        vars(super().generic_visit(node)).update(annotations)
        if hasattr(node, "decorator_list"):
            node.decorator_list = [_hook("runtime.calls.callee", x, x) for x in node.decorator_list]
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = getattr(node.func, "id", None)
        self.generic_visit(node)
        if isinstance(node.func, _Direct):
            return node
        if name in ("eval", "exec") and node.args and not isinstance(node.args[0], ast.Starred):
            function, flags = ast.Name(name, ast.Load()), ast.Constant(self._flags)
            node.args[0] = _hook("rewriting.source.evaluated", node, function, node.args[0], flags)
        asks_type = name == "type" and len(node.args) == 1
        node.func = _hook(
            "runtime.calls.type_of" if asks_type else "runtime.calls.callee", node.func, node.func
        )
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        hook = "runtime.attributes.owner" if isinstance(node.ctx, ast.Load) else "runtime.attributes.target"
        node.value = _hook(hook, node.value, node.value, ast.Constant(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _hook("runtime.items.item", node, node.value, node.slice)
        node.value = _hook("runtime.items.target", node.value, node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        target, node.value = node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            new = _operation(node.op, node, old, node.value, prefix="i")
            return ast.copy_location(ast.Assign([target], new), node)
        self.generic_visit(target)
        hook = "runtime.attributes.Updated" if isinstance(target, ast.Attribute) else "runtime.items.Updated"
        target.value = _hook(hook, target.value, target.value)
        return node

    def visit_BinOp(self, node: ast.expr) -> ast.expr:
        if _is_literal(node):
            return node
        return _hook("arrays.promotable.adopt", node, ast.List([self._formula(node)], ast.Load()))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if not isinstance(node.op, ast.Not):
            return self.visit_BinOp(node)
        node.operand = _tested(self.visit(node.operand))
        return node

    def _formula(self, node: ast.expr) -> ast.expr:
        """Only the final result of a formula can be written to."""
        if _is_literal(node):
            return node
        if isinstance(node, ast.BinOp):
            steps = [node]  # by a loop, since a generated sum may have hundreds of terms
            while isinstance(left := steps[-1].left, ast.BinOp) and not _is_literal(left):
                steps.append(left)
            total = self._formula(left)
            for step in reversed(steps):
                total = _operation(step.op, step, total, self._formula(step.right))
            return total
        if isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
            return _operation(node.op, node, self._formula(node.operand))
        return self.visit(node)  # type: ignore[no-any-return]

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        operands = [node.left, *node.comparators]
        if len(node.ops) == 1 and type(node.ops[0]) in _OPERATORS:
            return _operation(node.ops[0], node, *operands)
        if not any(isinstance(x, ast.Is | ast.IsNot) for x in node.ops):
            operands = [_hook("runtime.operators.Operand", x, x) for x in operands]
        elif not any(isinstance(x, ast.Constant) for x in operands):
            operands = [_hook("runtime.calls.itself", x, x) for x in operands]
        node.left, *node.comparators = operands
        return node

    def visit_If(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = _tested(node.test)
        return node

    visit_While = visit_IfExp = visit_If

    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        if not getattr(node, "is_async", False):
            node.iter = _iterated(node.iter)
            if (pattern := _pattern(node.target)) is not None:
                node.iter = _hook(
                    "runtime.protocols.each_unpacked", node.iter, node.iter, ast.Constant(pattern)
                )
        return node

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        self.visit_For(node)
        node.ifs = list(map(_tested, node.ifs))
        return node

    def visit_YieldFrom(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            node.value = _iterated(node.value)
        return node

    visit_Starred = visit_YieldFrom

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        pattern = _pattern(node.targets[0]) if len(node.targets) == 1 else None
        if pattern is not None and (any(pattern) or not isinstance(node.value, ast.Tuple)):
            node.value = _hook("runtime.protocols.unpacked", node.value, node.value, ast.Constant(pattern))
        return node

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = _hook("runtime.protocols.managed", item.context_expr, item.context_expr)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        node.value = _hook("runtime.operators.operand", node.value, node.value)
        return node
