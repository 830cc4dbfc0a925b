"""Which variables of a function may still be read, at the ends of its statements.

One that is not is no state of a loop. It is unbound once the loop has been recorded, so that a read of it
would give a NameError in the trace, and not a wrong value.
"""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

Names = frozenset[str]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NONE = Names()


def own_nodes(nodes: Iterable[ast.AST], skips: Any = SCOPES) -> Iterator[ast.AST]:
    """`nodes` and all below them, but for the insides of the kinds that this `skips`."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, skips):
            waiting += ast.iter_child_nodes(node)


def bound(nodes: Iterable[ast.AST]) -> Names:
    """The variables that `nodes` may assign or delete."""
    found = set[str]()
    for node in own_nodes(nodes, (*SCOPES, *COMPREHENSIONS)):
        if isinstance(node, ast.Name):
            found.update([node.id] * (not isinstance(node.ctx, ast.Load)))
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, COMPREHENSIONS):
            found.update(x.target.id for x in own_nodes([node]) if isinstance(x, ast.NamedExpr))
        else:
            found.update(filter(None, (getattr(node, "name", None), getattr(node, "rest", None))))
    return Names(found)


def _read(nodes: Iterable[Any]) -> Names:
    found = set[str]()
    for node in own_nodes(filter(None, nodes), (*SCOPES, *COMPREHENSIONS)):
        if isinstance(node, ast.Name):
            found.update([node.id] * (not isinstance(node.ctx, ast.Store)))
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        elif isinstance(node, COMPREHENSIONS):
            own = bound(x.target for x in node.generators)
            found |= (_read(ast.iter_child_nodes(node)) - own) | _read([node.generators[0].iter])
        elif isinstance(node, ast.ClassDef):
            found |= _read(ast.iter_child_nodes(node))
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            body = node.body if isinstance(node.body, list) else [node.body]
            own = bound(body) | {x.arg for x in own_nodes([node.args]) if isinstance(x, ast.arg)}
            around = [node.args, *getattr(node, "decorator_list", ())]
            found |= (_read(body) - own) | declared(body, ast.Nonlocal) | _read(around)
    return Names(found)


def declared(body: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    return Names(name for x in own_nodes(body) if isinstance(x, kind) for name in x.names)


class Liveness:
    """`after` has the live variables after each statement. For a loop, that is after a trip or the whole."""

    def __init__(self, body: list[ast.stmt]) -> None:
        closures = (x for x in own_nodes(body) if isinstance(x, (*SCOPES, ast.GeneratorExp)))
        self.always = _read(closures) | declared(body, ast.Nonlocal) | declared(body, ast.Global)
        self.after: dict[ast.AST, Names] = {}
        self._before(body, self.always, self.always, (_NONE, _NONE))

    def _before(self, body: list[Any], live: Names, always: Names, jumps: tuple[Names, Names]) -> Names:
        """`jumps` has what is live after a `break`, and after a `continue`."""
        for node in reversed(body):
            self.after[node] = live = live | always
            live = self._through(node, live, always, jumps)
        return live | always

    def _through(self, node: Any, live: Names, always: Names, jumps: tuple[Names, Names]) -> Names:
        if isinstance(node, ast.Break | ast.Continue):
            return jumps[isinstance(node, ast.Continue)]
        if isinstance(node, ast.Return | ast.Raise):
            return _read([node])
        if isinstance(node, ast.If):
            arms = (self._before(arm, live, always, jumps) for arm in (node.body, node.orelse))
            return _read([node.test]).union(*arms)
        if isinstance(node, ast.For | ast.While):
            test, target = getattr(node, "test", None), getattr(node, "target", None)
            assigned = bound([target]) if target else _NONE
            head = self._before(node.orelse, live, always, jumps) | _read([test, target])
            head |= self._before(node.body, head, always, (live, head)) - assigned
            self._before(node.body, head, always, (live, head))
            self.after[node] = head | live
            return head | _read([getattr(node, "iter", None)])
        if isinstance(node, ast.With):
            return self._before(node.body, live, always, jumps) | _read(node.items)
        if isinstance(node, ast.Try | ast.TryStar | ast.Match):  # any part may be the next to run
            always = live.union(_read([node]), *jumps)
            parts = (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()))
            for body in (getattr(x, name, []) for x in parts for name in ("body", "orelse", "finalbody")):
                self._before(body, always, always, jumps)
            return always
        is_assignment = isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None
        assigned = bound(getattr(node, "targets", None) or [node.target]) if is_assignment else _NONE
        return (live - assigned - ({node.name} if isinstance(node, SCOPES[0]) else _NONE)) | _read([node])
