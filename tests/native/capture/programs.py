"""Random functions ``f(p, data)`` with loops, as source text.

They have three numbers, two arrays, and state in a list, a dict and an object, all of which stay near 1.
"""

import ast
import random

HEAD = """\
import itertools
import math
import numpy as np

WEIGHTS = [math.cos(k) for k in range(37)]


class Box:
    def __init__(self, level, row):
        self.level, self.row = level, row

    def push(self, x):
        if x > self.level:
            self.level = 0.5 * (self.level + np.tanh(x))
        else:
            self.row[1] = np.sin(self.row[0] + x)
        return self.level


def smoothed(values, rate):
    level = 0
    for x in values:
        level += 0.1 * (np.sin(x + rate) - level)
    return level


def first_above(values, limit):
    for at, x in enumerate(values):
        if x > limit:
            return np.sin(x * limit + at)
    return 0.3 * limit


def f(p, data):
    n, count = len(data), 0
    a, b, c = p[0], 0.3, p[1] * p[2]
    u, v = np.sin(p), np.array([0.2, -0.4, 0.7])
"""
# For each kind of state: how it starts, its numbers, and its part of the result.
STATES = {
    "list": ("cells = [p[1], 0.5, -0.2]", ["cells[0]", "cells[-1]"], "cells[0], cells[1], cells[2]"),
    "dict": ("state = {'x': p[2], 'y': 0.1}", ["state['x']", "state['y']"], "state['x'], state['y']"),
    "box": ("box = Box(0.1, p * 0.5)", ["box.level", "box.row[0]"], "box.level, box.row.sum()"),
    "tuple": ("pair = (p[0], 0.25)", [], "pair[0], pair[1]"),
    "out": ("out = np.zeros(n)", [], "out @ np.cos(np.arange(n))"),
    "table": ("table = np.zeros((n, 3))", [], "np.sum(table.T @ np.cos(np.arange(n)))"),
    "path": ("path = [0.4, p[0]]", [], "np.array(path) @ np.cos(np.arange(len(path)))"),
    "rows": ("rows = [p * 0.1]", [], "np.sum(np.array(rows).T @ np.cos(np.arange(len(rows))))"),
}


def _indented(lines):
    return ["    " + line for line in lines]


class _Writer:
    """A *scope* has the `numbers` and `indices` of the loops around a statement, and their `depth`."""

    def __init__(self, seed, style):
        self.rng, self.style, self.loops = random.Random(f"{style} {seed}"), style, 0
        self.most_loops = 1 if style == "hidden" else 2  # nested loops take long to unroll
        self.states = self.rng.sample(sorted(STATES), self.rng.randint(1, 3))
        self.is_free = style in ("aliases", "hidden")  # to do what cannot be recorded
        self.before, self.results = [], []
        self.places = ["a", "b", "c", *(x for kind in self.states for x in STATES[kind][1])]

    def pick(self, *choices):
        return self.rng.choice(choices)

    def constant(self):
        return f"{self.rng.uniform(0.1, 0.9):.4f}"

    def having(self, **choices):
        return [x for kind, some in choices.items() if kind in self.states for x in some]

    def atom(self, scope):
        choices = [*self.places, "p[0]", "p[2]", "u[1]", "v[-1]", "u @ v / 3", *scope["numbers"] * 3]
        choices += self.having(tuple=["pair[0]", "pair[1]"], path=["path[-1]", "path[-2]"])
        choices += self.having(rows=["rows[-1][0]"])
        for i in scope["indices"]:
            choices += [f"data[{i}]", f"data[{i} - 1]", f"({i} / n)", f"u[{i} % 3]"]
            choices += self.having(out=[f"out[{i} - 1]"] * 2, table=[f"table[{i} - 1, 2]"])
            choices += self.having(list=[f"cells[{i} % 3]"])
        return self.pick(*choices)

    def number(self, scope):
        x, y, k = self.atom(scope), self.atom(scope), self.constant()
        return self.pick(
            f"np.sin({k} * {x} + 0.3 * {y})",
            f"math.cos({k} * {x} - 0.2)",
            f"0.4 * {x} + {k} * np.tanh(0.5 * {y})",
            f"{k} * {x} / (1 + ({y}) ** 2)",
            f"math.exp(-{k} * ({x}) ** 2)",
            f"0.5 * max({x}, {k}) - 0.3 * min({k}, {y})",
            f"0.5 * abs({x} - {k})",
            f"(0.7 * {x} if {self.test(scope)} else {self.pick(k, '0', f'0.5 * {y}')})",
        )

    def array(self, scope):
        x, (u, v) = self.atom(scope), self.rng.sample(["u", "v"], 2)
        return self.pick(
            f"np.sin(0.7 * {u} + 0.3 * {x})",
            f"0.5 * {u}[::-1] + 0.3 * np.cos({v} * p)",
            f"np.array([0.5 * {x}, 0.5 * {u}[0], {self.constant()}])",
            f"np.tanh(0.8 * np.roll({u}, 1) + 0.1 * p)",
        )

    def test(self, scope, is_rare=False):
        x, y, k = self.atom(scope), self.atom(scope), self.constant()
        if is_rare and scope["numbers"]:
            x, k = f"{self.pick(*scope['numbers'])} + 0.1 * {y}", f"1 + {k}"
            return self.pick(f"{x} > {k}", f"{x} < -({k})", f"{x} > {k} and count >= 0")
        choices = [f"{x} > {k}", f"{x} < {y} - {k}", f"-{k} < {x} <= {k}", f"not {x} >= {k}"]
        choices += [f"{x} > -{k} and {y} < {k}", f"{x} > {k} or {y} < -{k}", "count % 3 == 1"]
        for i in scope["indices"]:
            choices += [f"{i} % 4 == 1", f"{i} > 20", f"data[{i}] > {k}", f"{i} in (2, 33)"]
        return self.pick(*choices)

    def assignment(self, scope):
        x, y = self.rng.sample(self.places, 2)
        number, array, u = self.number(scope), self.array(scope), self.pick("u", "v")
        choices = [f"{x} = {number}", f"{x} = 0.5 * {x} + 0.4 * ({number})", f"{x} += 0.3 * ({number} - {x})"]
        choices += [f"{x}, {y} = {y}, {number}", f"t = {number}; {x} = t * np.cos(t)", "count += 1"]
        choices += [f"{u} = {array}", f"{u} *= 0.5; {u} += 0.4 * ({array})", f"{u}[0] = {number}"]
        choices += [f"{u}[1:] = 0.9 * {u}[:-1]", f"{u}[:] = {array}"]
        choices += self.having(tuple=[f"pair = pair[1], {number}"] * 2, box=[f"c = box.push({number})"] * 2)
        cells, state = ("cells =", "state =") if self.is_free else ("cells[:] =", "state |=")
        choices += self.having(list=[f"{cells} [0.5 * x + 0.1 * a for x in cells]"])
        choices += self.having(dict=[f"{state} {{'x': state['y'], 'y': {number}}}"])
        if scope["is_regular"]:
            choices += self.having(path=[f"path.append({number})"] * 4, rows=[f"rows.append({array})"] * 3)
            choices += self.having(rows=[f"rows.append({u}.copy())"])
        for i in scope["indices"]:
            choices += [f"{u}[{i} % 3] = {number}", *self.having(list=[f"cells[{i} % 3] = {number}"])]
            choices += self.having(out=[f"out[{i}] = {number}", f"out[{i}] = 0.6 * out[{i} - 1] + a"] * 2)
            choices += self.having(table=[f"table[{i}] = {array}", f"table[{i}, 2] = {number}"] * 2)
        return self.pick(*choices).split("; ")

    def aliasing(self, scope):
        u, v = self.rng.sample(["u", "v"], 2)
        self.need(self.pick("old = u", "old = v[::-1]", "old = np.ones(3)"), "old @ p")
        choices = ["u, v = v, u", f"old = {u}", f"old = {u}[::-1]", f"{u} = old", f"{u} = {v}"]
        choices += [f"old = {u}; {u} *= 0.9; a = np.sin(old[0] + a)", f"old[1] = {self.number(scope)}"]
        choices += ["b = np.sin(old @ u / 3)", f"w = {u}[1:]; w *= 0.8", f"old, {u} = {u}, np.cos(old)"]
        choices += [f"w = u if {self.test(scope)} else v; w[2] = {self.number(scope)}"]
        choices += self.having(rows=[f"rows.append({u})", "rows[-1][1] = a", f"{u} = rows[-1]"] * 2)
        choices += self.having(box=[f"box.row = {u}", f"{u} = box.row"])
        for i in scope["indices"]:
            choices += self.having(table=[f"{u} = table[{i}]", f"old = table[{i} - 1]"] * 2)
        if "list" in self.states:
            self.need(self.pick("twin = cells", "twin = [0.1, 0.2, p[0]]"), "twin[0] + 2 * twin[1]")
            choices += ["twin = cells", "twin, cells = cells, twin", "twin[0] = np.sin(twin[1] + a)"] * 2
        if "path" in self.states:
            self.need("same = path", "same[-1] + len(same) / 50")
            choices += ["same.append(np.sin(a))", "b = 0.5 * same[-1]", "path = path[-2:]", "path[-1] = c"]
        if "dict" in self.states:
            self.need("last = state", "last['x']")
            choices += ["last = state", "last['x'] = np.cos(state['y'])", "last = dict(state)"]
        return self.pick(*choices).split("; ")

    def hiding(self, scope):
        x = self.pick(*self.places)
        start, step, result = self.pick(
            ("ticks = itertools.count()", f"{x} = np.sin({x} + next(ticks))", "next(ticks) / 50"),
            ("rng = np.random.default_rng(0)", f"{x} = 0.5 * {x} + rng.random()", "rng.random()"),
            ("grown = p[:1]", f"grown = np.append(grown[-40:], {x})", "grown.mean()"),
            ("word = ''", f"word += 'x'; {x} = np.sin({x} + len(word))", "len(word) / 50"),
            ("mode = 'up'", f"mode = 'up' if {self.test(scope)} else 'down'", "len(mode)"),
            ("seen = {}", f"seen[len(seen) % 50] = {x}", "sum(seen.values()) / 50"),
            ("stack = [0.1] * 3", f"stack.insert(0, {x}); c = 0.9 * stack.pop()", "stack[1]"),
            ("kept = [0.0]", f"kept += [{x}] if {self.test(scope)} else []", "np.mean(kept)"),
            ("held = None", f"c = c if held is None else 0.5 * held; held = {x}", "held is None"),
        )
        self.need(start, result)
        return step.split("; ")

    def need(self, start, result):
        if result not in self.results:
            self.before.append(start)
            self.results.append(result)

    def call(self, scope):
        x, y = self.pick(*self.places), self.atom(scope)
        return self.pick(
            f"{x} = smoothed(data, {y})",
            f"{x} = first_above(data, 1.5 + 0.3 * {y})",
            f"{x} = sum(np.sin(z * {y}) for z in data) / n",
            f"{x} = sum(np.cos(z + {y}) for z in data if z > 0.1 * {y}) / n",
            f"{x} = 0.2 * {self.pick('max', 'min')}(z + 0.01 * at * {y} for at, z in enumerate(data))",
            f"{x} = np.mean([math.sin(z + w * {y}) for z, w in zip(data, WEIGHTS)])",
        ).split("; ")

    def branch(self, scope):
        scope = scope | {"is_regular": self.is_free, "ifs": scope["ifs"] + 1}
        lines = [f"if {self.test(scope)}:", *_indented(self.block(scope, 2))]
        for head in self.pick([], ["else:"], [f"elif {self.test(scope)}:", "else:"]):
            lines += [head, *_indented(self.block(scope, 1))]
        return lines

    def jump(self, scope):
        early = f"return np.full(SIZE, {self.number(scope)}) * np.cos(np.arange(SIZE) + a)"
        jump = self.pick("break", "break", "continue", "continue", early)
        last = self.assignment(scope | {"is_regular": False}) * self.pick(0, 1)
        return [f"if {self.test(scope, is_rare=jump != 'continue')}:", *_indented([*last, jump])]

    def block(self, scope, most):
        kinds = [self.assignment] * 6 + [self.branch] * 2 * (self.style != "plain" and scope["ifs"] < 2)
        kinds += [self.loop, self.call][: 1 + (self.style != "plain")] * (self.loops < self.most_loops)
        kinds += [self.jump] * 3 * scope["jumps"]
        kinds += {"aliases": [self.aliasing] * 6, "hidden": [self.hiding] * 3}.get(self.style, [])
        return [line for _ in range(self.rng.randint(1, most)) for line in self.pick(*kinds)(scope)]

    def head(self, scope):
        """The first lines of a loop, its numbers, its indices, and whether its length is fixed."""
        i, x, y = (f"{name}{self.loops}" for name in "ixy")
        choices = [
            (f"for {i} in range({self.pick('n', '1, n', 'n - 1, 0, -1', '0', '3', '2, n, 5')}):", [], [i]),
            (f"for {i} in {self.pick('range(n)', 'reversed(range(n))', 'np.arange(n)')}:", [], [i]),
            (f"for {x} in {self.pick('data', 'p[0] * data', 'WEIGHTS', 'reversed(data)', 'p')}:", [x], []),
            (f"for {i}, {x} in enumerate({self.pick('data', 'data[1:], 1', 'list(data)')}):", [x], [i]),
            (f"for {x}, {y} in zip(data, {self.pick('WEIGHTS', 'data[1:] * p[1]')}):", [x, y], []),
            (f"for {i}, ({x}, {y}) in enumerate(zip(WEIGHTS, data)):", [x, y], [i]),
            (f"{i} = 0; while {i} < n - 1:;     {i} += 1", [], [i]),
        ]
        choices = [(*choice, True) for choice in choices]
        if self.style != "plain":
            step = f"    {x} += 0.04 + 0.02 * np.sin({self.atom(scope)})"
            choices += [(f"{x} = 0.0; while {x} < 1.5 * p[0]:; {step}", [x], [], False)]
            leave = f"    if {x} > 2 * p[1]:;         break"
            choices += [(f"{x} = 0; while True:; {step}; {leave}", [x], [], False)]
        for outer in scope["indices"]:
            span = self.pick(outer, f"{outer} + 1, n", f"{outer} % 3")
            choices += [(f"for {i} in range({span}):", [], [i], False)] * 3
        return self.pick(*choices)

    def loop(self, scope):
        self.loops += 1
        head, numbers, indices, is_fixed = self.head(scope)
        jumps = self.style == "jumps" or (self.is_free and self.rng.random() < 0.3)
        inner = {
            "numbers": scope["numbers"] + numbers,
            "indices": scope["indices"] + indices,
            "depth": scope["depth"] + 1,
            "ifs": scope["ifs"],
            "jumps": jumps,
            "is_regular": not scope["depth"]
            and (self.is_free or (scope["is_regular"] and is_fixed and not jumps)),
        }
        lines, body = head.split("; "), self.block(inner, 2 if scope["depth"] else 4)
        lines += _indented(self.assignment(inner) + body)
        if jumps and self.rng.random() < 0.4:
            lines += ["else:", *_indented(self.block(scope | {"is_regular": False, "ifs": 2}, 1))]
        if self.rng.random() < 0.3:
            name = self.pick(*numbers, *indices)
            lines = [f"{name} = 0", *lines, f"b = np.sin(b + {name})"]
        return lines

    def source(self):
        scope = {"numbers": [], "indices": [], "depth": 0, "ifs": 2, "jumps": False, "is_regular": True}
        lines = self.loop(scope | {"ifs": 0})
        if self.rng.random() < 0.5:
            lines += self.pick(self.call, self.aliasing if self.style == "aliases" else self.call)(scope)
        if self.style == "aliases":
            lines += [f"{self.pick('u', 'v')}[0] = 0.5 * a"] * self.pick(0, 1)
        parts = ["a, b, c, u @ p, v @ p, count / 50", *(STATES[x][2] for x in self.states), *self.results]
        parts = ", ".join(parts)
        lines = [*(STATES[x][0] for x in self.states), *self.before, *lines, f"return np.array([{parts}])"]
        size = len(ast.parse(parts, mode="eval").body.elts)
        return HEAD + "\n".join(_indented(lines)).replace("SIZE", str(size)) + "\n"


def loop_source(seed, style):
    """Each `style` can be compiled whole, but for ``aliases`` and ``hidden``."""
    return _Writer(seed, style).source()
