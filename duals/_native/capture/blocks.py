"""Rewriting a function so that the body of each loop, and each decision, is a function of its own.

Such a *block* shares all the variables of its function, and `hooks.py` decides how often to run it. Its one
parameter has a name that no source can have. ``for x in xs: body`` becomes::

    def block(item):
        nonlocal x, ...
        x = item
        body  # in which break, continue and return all return
    exit = each(xs, block, site)
"""

import ast
import copy
import re
from collections.abc import Iterable
from typing import Any

from duals._adapt.rewriting.rewriter import PARAMETER, direct_hook
from duals._native.capture.liveness import SCOPES, Liveness, Names, bound, declared, own_nodes

_BLOCK, _TEST, _EXIT, _LIST = "<block>", "<test>", "<exit>", "<list>"
_F, _HELPER = "<function>", "<helper>"
_SEE_THE_FRAME = {"locals", "vars", "dir", "eval", "exec"}
_SEQUENCES = {"range", "zip", "enumerate", "reversed", "product", "ndindex", "pairwise", "count"}
_SEQUENCES |= {"combinations", "permutations", "ndenumerate", "tqdm", "trange"}
_CONSUMERS = {"sum", "fsum", "prod", "min", "max", "list", "tuple", "sorted", "fromiter", "any", "all"}
_SPEAKERS = {"print", "warn", "debug", "info", "warning", "error", "log", "write", "flush", "update"}
_SPEAKERS |= {"set_description", "set_postfix"}
_LOOPS = (ast.For, ast.While)


def _hook(name: str, at: ast.AST, *arguments: Any) -> Any:
    given = (x if isinstance(x, ast.AST) else ast.Constant(x) for x in arguments)
    return direct_hook(f"duals._native.capture.hooks.{name}", at, *given)


def _name(name: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(name, context())


def _called(node: ast.AST) -> str | None:
    return getattr(node.func, "id", getattr(node.func, "attr", None)) if isinstance(node, ast.Call) else None


def _placed(new: Any, at: ast.AST) -> Any:
    """`new`, whose own parts lie on the first line of `at`."""
    ast.copy_location(new, at)
    new.end_lineno, new.end_col_offset = new.lineno, new.col_offset
    return ast.fix_missing_locations(new)


def _lambda(body: ast.expr, at: ast.AST, *more: str) -> ast.expr:
    parameters = [ast.arg(name) for name in (PARAMETER, *more)]
    return _placed(ast.Lambda(ast.arguments([], parameters, None, [], [], None, []), body), at)  # type: ignore[no-any-return]


def _has(nodes: Iterable[ast.AST], kinds: Any) -> bool:
    return any(isinstance(x, kinds) for x in own_nodes(nodes))


def _leaves(nodes: list[Any]) -> bool:
    """Whether a statement among `nodes` may jump to somewhere outside them."""
    own = list(own_nodes(nodes, (*SCOPES, *_LOOPS)))
    jumps = any(isinstance(x, ast.Break | ast.Continue) for x in own) or _has(nodes, ast.Return)
    return jumps or any(_leaves(x.orelse) for x in own if isinstance(x, _LOOPS))


def _can_be_split(function: Any) -> bool:
    body = function.body if isinstance(function.body, list) else [function.body]
    waits = _has(body, (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFor, ast.AsyncWith, ast.TryStar))
    heads = (part for x in own_nodes(body) if isinstance(x, SCOPES) for part in _head(x))
    return not waits and not any(map(_sees_the_frame, own_nodes(body))) and not _has(heads, ast.NamedExpr)


def _head(scope: Any) -> list[ast.AST]:
    """The parts of a definition that belong to the function around it."""
    body = scope.body if isinstance(scope.body, list) else [scope.body]
    return [x for x in ast.iter_child_nodes(scope) if x not in body]


def _sees_the_frame(node: Any) -> bool:
    name = _called(node) or ""
    takes_text = name in ("evaluate", "query") and any(isinstance(x, ast.Constant) for x in node.args[:1])
    return name in _SEE_THE_FRAME or bool(re.fullmatch("(_get|current)frame", name)) or takes_text


class Blocks(ast.NodeTransformer):
    """Finds the functions in a tree."""

    def visit_FunctionDef(self, node: Any) -> Any:
        if not _can_be_split(node):
            return self.generic_visit(node)
        if isinstance(node, ast.Lambda):
            node.body = _Function(node, []).visit(node.body)
        else:
            node.body = _Function(node, node.body).whole(node)
        return node

    visit_Lambda = visit_FunctionDef


class _Function(ast.NodeTransformer):
    def __init__(self, function: Any, body: list[ast.stmt]) -> None:
        self._live = Liveness(body)
        self._globals, self._outer = declared(body, ast.Global), declared(body, ast.Nonlocal)
        self._first = next(iter(function.args.posonlyargs + function.args.args), None)
        self._is_in_a_loop = False

    def whole(self, function: ast.FunctionDef) -> list[ast.stmt]:
        has_text = ast.get_docstring(function, clean=False) is not None
        text, body = function.body[:has_text], function.body[has_text:]
        names, first = bound(body), function.body[0]
        start = self._declarations(self._outer)
        if own := sorted(names - self._outer - self._globals):  # which must stay variables of this function
            targets: Any = [_name(name, ast.Store) for name in own]
            start.append(ast.If(ast.Constant(False), [ast.Assign(targets, ast.Constant(None))], []))
        decides = any(isinstance(x, (ast.If, *_LOOPS)) and _has([x], ast.Return) for x in own_nodes(body))
        body = self._all(body)
        if decides:
            joined = _hook("joined", first, _name(_BLOCK), tuple(names - self._live.always))
            body = [self._block(_BLOCK, names, body, first), _placed(ast.Return(joined), first)]
        return [*text, *(_placed(x, first) for x in start), *body]

    def _all(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined,no-any-return]

    def _declarations(self, shared: Names) -> list[ast.stmt]:
        kinds = (ast.Global, self._globals), (ast.Nonlocal, shared - self._globals)
        return [kind(sorted(names)) for kind, names in kinds if names]

    def _block(self, name: str, names: Names, body: list[ast.stmt], at: ast.AST) -> Any:
        function: Any = ast.parse("def block(item): pass").body[0]
        function.name, function.args.args = name, [ast.arg(PARAMETER)]
        function.body = [*self._declarations(names), *body]
        return _placed(function, at)

    def visit_FunctionDef(self, node: Any) -> Any:
        return Blocks().visit(node)

    visit_Lambda = visit_ClassDef = visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Global(self, node: ast.stmt) -> ast.stmt:
        return ast.copy_location(ast.Pass(), node)

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        """A shared variable cannot be annotated."""
        new = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.generic_visit(ast.copy_location(new, node))  # type: ignore[return-value]

    def visit_Expr(self, node: Any) -> ast.stmt:
        call = node.value
        if _called(call) not in _SPEAKERS or _has([call], ast.NamedExpr):
            return self.generic_visit(node)  # type: ignore[return-value]
        helpers = [x for x in own_nodes([*call.args, *call.keywords]) if isinstance(x, ast.Call)]
        self.generic_visit(node)
        for x in (x for x in helpers if _called(x) not in ("type", *_CONSUMERS, *_SEQUENCES)):
            x.func = _placed(ast.Call(_name(_HELPER), [x.func], []), x)
        f, call.func = call.func, _placed(_name(_F), call)
        node.value = _hook("spoken", node, f, _lambda(call, node, _F, _HELPER))
        return node  # type: ignore[no-any-return]

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        self.generic_visit(node)
        if self._is_in_a_loop:
            node.value = _hook("Returned", node, node.value)
        return node

    def visit_Break(self, node: ast.stmt) -> ast.stmt:
        return ast.copy_location(ast.Return(_hook("Broken", node)), node)

    def visit_Continue(self, node: ast.stmt) -> ast.stmt:
        return ast.copy_location(ast.Return(None), node)

    def visit_If(self, node: ast.If) -> Any:
        names, after, leaves = bound([node]), self._live.after[node], _leaves([node])
        link = node
        while True:  # an `elif` belongs to the same block
            link.test, link.body = self._test(link.test), self._all(link.body)
            if len(link.orelse) != 1 or not isinstance(link.orelse[0], ast.If):
                break
            link = link.orelse[0]
        link.orelse = self._all(link.orelse)
        if leaves:
            return node
        joined = _hook("joined", node, _name(_BLOCK), tuple(names - after))
        return [self._block(_BLOCK, names, [node], node), _placed(ast.Expr(joined), node)]

    def _test(self, node: ast.expr) -> ast.expr:
        """Only the truth of a test matters, so its `and` and `or` give one truth value."""
        if not isinstance(node, ast.BoolOp) or _has([node], ast.NamedExpr):
            return self.visit(node)  # type: ignore[no-any-return]
        node.values = list(map(self._test, node.values))
        truth = ast.IfExp(node, ast.Constant(True), ast.Constant(False))
        return _hook("joined", node, _lambda(truth, node), ())  # type: ignore[no-any-return]

    def visit_IfExp(self, node: ast.expr) -> Any:
        if _has([node], ast.NamedExpr):
            return self.generic_visit(node)
        return _hook("joined", node, _lambda(self.generic_visit(node), node), ())  # type: ignore[arg-type]

    # CPython 3.12 would mix up a variable of a comprehension with its namesake, which a block shares.
    visit_BoolOp = visit_DictComp = visit_SetComp = visit_IfExp

    def visit_Compare(self, node: ast.Compare) -> Any:
        operands = [node.left, *node.comparators]
        is_identity = isinstance(node.ops[0], ast.Is | ast.IsNot) and len(operands) == 2
        if is_identity and not any(isinstance(x, ast.Constant) for x in operands):
            same = _hook("is_same", node, *map(self.visit, operands))
            return same if isinstance(node.ops[0], ast.Is) else _placed(ast.UnaryOp(ast.Not(), same), node)
        return self.visit_IfExp(node) if len(node.ops) > 1 else self.generic_visit(node)

    def visit_For(self, node: Any) -> list[ast.stmt]:
        if isinstance(getattr(node, "test", None), ast.BoolOp) and not node.orelse:
            # Outside the body, the decisions in its first test would be guards.
            leave = _placed(ast.If(node.test, [ast.Pass()], [ast.Break()]), node.test)
            self._live.after[leave], node.test = Names(), _placed(ast.Constant(True), node)
            node.body.insert(0, leave)
        head = node.target if isinstance(node, ast.For) else node.test
        names, returns = bound([head, *node.body]), _has(node.body, ast.Return)
        updated = bound(x for x in own_nodes(node.body) if isinstance(x, ast.AugAssign))
        dead = names - self._live.after[node]
        site = tuple(dead), tuple(names - dead), tuple(updated), _leaves(node.body), bool(node.orelse)
        was_in_a_loop, self._is_in_a_loop = self._is_in_a_loop, True
        body = self._all(node.body)
        self._is_in_a_loop = was_in_a_loop
        if isinstance(node, ast.For):
            body.insert(0, _placed(ast.Assign([self.visit(head)], _name(PARAMETER)), node))
            new, call = [], _hook("each", node, self._sequence(node.iter), _name(_BLOCK), site)
        else:
            test = _placed(ast.Return(self._test(head)), head)
            new = [self._block(_TEST, bound([head]), [test], node)]
            call = _hook("repeated", node, _name(_TEST), _name(_BLOCK), site)
        new += [self._block(_BLOCK, names, body, node), ast.Assign([_name(_EXIT, ast.Store)], call)]
        if returns:
            result = _name(_EXIT) if was_in_a_loop else _hook("returned", node, _name(_EXIT))
            new.append(ast.If(_hook("has_returned", node, _name(_EXIT)), [ast.Return(result)], []))
        if node.orelse:
            has_ended = ast.Compare(_name(_EXIT), [ast.Is()], [ast.Constant(None)])
            new.append(ast.If(has_ended, self._all(node.orelse), []))
        return [_placed(x, node) for x in new]

    visit_While = visit_For

    def _sequence(self, node: Any) -> Any:
        """A call such as ``zip(a, b)`` waits, since its result could not be indexed."""
        if isinstance(node, ast.Subscript) and isinstance(span := node.slice, ast.Slice) and not span.step:
            parts = (x and self.visit(x) for x in (node.value, span.lower, span.upper))
            return _hook("sliced", node, *parts)
        if _called(node) not in _SEQUENCES:
            return self.visit(node)
        call = _hook("deferred", node, self.visit(node.func), *map(self._sequence, node.args))
        call.keywords = list(map(self.visit, node.keywords))
        return call

    def visit_Call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self._first:
            node.args = [_placed(_name(name), node) for name in ("__class__", self._first.arg)]
        first: Any = next(iter(node.args), None)
        if (
            _called(node) not in _CONSUMERS
            or not isinstance(first, ast.GeneratorExp)
            or not _is_simple(first)
        ):
            return self.generic_visit(node)
        # Whether it is consumed at once is known only when it runs, so it comes in both forms.
        lazy = _lambda(Blocks().visit(copy.deepcopy(first)), node)
        others = map(self.visit, node.args[1:])
        call = _hook("consumed", node, self.visit(node.func), lazy, self._filling(first), *others)
        call.keywords = list(map(self.visit, node.keywords))
        return call

    def visit_ListComp(self, node: Any) -> Any:
        return _hook("collected", node, self._filling(node)) if _is_simple(node) else self.visit_IfExp(node)

    def _filling(self, node: Any) -> ast.expr:
        """A function that appends to a list. As in Python, all the trips share one set of variables.

        Each loop in it assigns its item to those, and applies its conditions, by a comprehension of one.
        """
        parts, append = node.generators, ast.Attribute(_name(_LIST), "append", ast.Load())
        step = _placed(ast.Call(append, [self.visit(node.elt)], []), node.elt)
        names = Names()
        for part in reversed(parts):
            names |= bound([part.target])
            one, tests = ast.Tuple([_name(PARAMETER)], ast.Load()), list(map(self._test, part.ifs))
            trip = ast.ListComp(step, [ast.comprehension(_InCells().visit(part.target), one, tests, 0)])
            site = tuple(names), (), (), bool(part.ifs), part is not parts[0]
            sequence = _name(PARAMETER) if part is parts[0] else self._sequence(part.iter)
            step = _hook("each", node, sequence, _lambda(_hook("only", node, trip), node), site)
        given = [self._sequence(parts[0].iter), *(ast.Constant(None) for _ in names)]
        both = ast.Tuple([ast.Call(_lambda(step, node, *sorted(names)), given, []), _name(_LIST)], ast.Load())
        return _lambda(ast.Subscript(both, ast.Constant(1), ast.Load()), node, _LIST)


class _InCells(ast.NodeTransformer):
    """For a target, whose variables belong to a function further out. An expression has no `nonlocal`."""

    def visit_Name(self, node: ast.Name) -> Any:
        if not isinstance(node.ctx, ast.Store):
            return node
        cell = _hook("cell_of", node, _lambda(_name(node.id), node))
        return _placed(ast.Attribute(cell, "cell_contents", ast.Store()), node)


def _is_simple(comprehension: Any) -> bool:
    """Whether it binds nothing outside itself, and each `for` in it goes through what earlier ones give."""
    parts = comprehension.generators
    mentions = ({x.id for x in ast.walk(part.iter) if isinstance(x, ast.Name)} for part in parts[1:])
    reuses = any(names & bound(x.target for x in parts[at:]) for at, names in enumerate(mentions, 1))
    binds = any(isinstance(x, ast.NamedExpr) for x in ast.walk(comprehension))
    return not reuses and not binds and not any(x.is_async for x in parts)
