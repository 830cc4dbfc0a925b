"""Random programs of nested loops, as source text, so that a failure can be read and cut down.

A program takes its loops as arguments. All its arithmetic is analytic, and NumPy orders complex numbers by
their real parts first, so it takes a complex step along the same path.
"""

import dataclasses
import itertools
import linecache
import random

import numpy as np

import duals

SIZE = 3  # of a program's argument

# The first letter of a name is its kind. `l` and `t` are large enough for their reads to be logged.
# Besides these, `i` is an integer that is not negative, and `b` a truth value.
SHAPES = {"s": (), "v": (3,), "m": (3, 3), "l": (80,), "t": (30, 3)}

HEADER = """\
import numpy as np

V = np.array([0.31, -0.72, 0.53])
M = np.cos(np.arange(9.0) ** 2).reshape(3, 3)
L = np.sin(np.arange(1.0, 81.0) ** 2)
T = np.cos(np.arange(1.0, 91.0) ** 2).reshape(30, 3)
PLACES = np.array([4, 0, 17, 4, 29, 11, 2])


def energy(v, w):
    return np.sum(np.sin(v * w)) if w[0] > 0.13 else np.sum(v * v * w) / 4


def energy_slope(v, w):
    return np.cos(v * w) * w if w[0] > 0.13 else v * w / 2
"""

# In a form, `{v}` is any expression of that kind, `{v.name}` a variable, and `{v.own}` one that may be
# written. `{k}` is an integer that is the same throughout the form, and `{c}` a constant.
EXPRESSIONS = {
    "s": [
        "np.sin({s} * {s} + {c})",
        "np.tanh({s} - {s}) / 2",
        "np.cos({s}) / (2 + np.sin({s}))",
        "np.sin({s} + {i} % 5 * {c})",
        "np.sin({v} @ {v})",
        "np.mean({v})",
        "np.max({v} + V / 7)",
        "np.prod(np.cos({v}))",
        "np.trace({m}) / 3",
        "np.sin(np.linalg.det({m} + M))",
        "np.where({b}, {s}, {s})[()]",
        "np.mean({l.name} * L)",
        "{v.name}[{i} % 3]",
        "{m.name}[{i} % 3, {i} % 3]",
        "{l.name}[{i} % 80]",
        "{l.name}[-1 - {i} % 80]",
        "{l.name}[{k} % 7] * {l.name}[{k} % 7 + 1]",
        "{l.name}[2]",
        "{t.name}[{i} % 30][{i} % 3]",
        "{t.name}[{i} % 30, 1]",
        "np.mean({t.name}[:, {i} % 3])",
        "L[{i} % 80] * {s}",
    ],
    "v": [
        "np.sin({v} * {s} + V)",
        "np.cos({v} + {v}) * {c}",
        "np.sin({m} @ {v})",
        "np.sin({v} @ M)",
        "np.linalg.solve(np.sin({m}) + 4 * np.eye(3), {v})",
        "np.cumsum({v}) / 3",
        "np.mean({m}, axis=0)",
        "np.stack([{s}, {s}, {s}])",
        "np.where({v} > {c}, {v}, V * {s})",
        "np.sin(grad(energy)({v}, {v}))",
        "{v.name}[::-1]",
        "{m.name}[{i} % 3]",
        "{m.name}[:, {i} % 3]",
        "{l.name}[{k} : {k} + 3]",
        "{l.name}[2 * {k} + 1 : 2 * {k} + 7 : 2]",
        "{l.name}[PLACES[:3] + {k}]",
        "{t.name}[{i} % 30]",
        "{t.name}[{k} : {k} + 3, {i} % 3]",
        "{t.name}[1]",
        "T[{i} % 30] * {s}",
    ],
    "m": [
        "np.sin({m} @ {m} + M)",
        "np.sin(np.outer({v}, {v}))",
        "np.cos({m} + {v}) * {c}",
        "{m.name}.T",
        "{t.name}[{k} : {k} + 3]",
        "{t.name}[(PLACES[1:4] + {i}) % 30]",
        "{l.name}[{k} : {k} + 9].reshape(3, 3)",
    ],
    "l": ["np.sin({l} + L * {s})", "np.roll({l}, 1) * {c}", "{t.name}.ravel()[5:85]", "{l.name}[::-1]"],
    "t": ["np.sin({t} * {v} + T)", "np.sin({t} @ {m})", "np.outer({l.name}[:30], np.cos({v}))"],
    "i": [
        "({i} + 1)",
        "(3 * {i} + 2) % 11",
        "({i} + {i}) % 13",
        "({i} + {b})",
        "np.argmax({v} + V / 7)",
        "PLACES[{i} % 7]",
    ],
    "b": ["({s} > {c})", "({s} < {c})", "({i} % 2 == 0)", "({b} & {b})", "({b} ^ {b})", "np.any({v} > {c})"],
}
WRITES = [
    "{v.own}[{i} % 3] = {s}",
    "{v.own}[1:] += {s}",
    "{v.own} *= np.cos({v})",
    "{m.own}[{i} % 3] += np.sin({v})",
    "{m.own}[:, {i} % 3] = {v}",
    "{m.own}[{i} % 3][{i} % 3] = {s}",
    "{l.own}[{i} % 80] = {s}",
    "{l.own}[{i} % 5] = {c}",
    "{l.own}[{k} % 7 + 1] += np.sin({s})",
    "{l.own}[{i} % 7] *= np.cos({s})",
    "{l.own}[2] = {s}",
    "{l.own}[{k} : {k} + 3] = {v}",
    "{l.own}[{k} + 1 : {k} + 7 : 2] -= np.sin({v})",
    "{l.own}[PLACES[:3] + {k}] = np.sin({v})",
    "{l.own}[PLACES[:4] + {k}] = np.sin(L[:4] + {s})",
    "np.add.at({l.own}, PLACES[:4] * {k} % 9, np.sin(L[:4] + {s}))",
    "{t.own}[{i} % 30] = {v}",
    "{t.own}[{i} % 7] += np.sin({v})",
    "{t.own}[{i} % 30][{i} % 3] = {s}",
    "{t.own}[{i} % 30, {i} % 3] -= np.sin({s})",
    "{t.own}[:, {i} % 3] *= np.cos({s})",
    "{t.own}[{k} : {k} + 3] = {m}",
    "{t.own}[{k} : {k} + 3, 1] = {s}",
    "np.add.at({t.own}, {i} % 30, np.sin({v}))",
]
# These share memory with their array, so that a later write to either shows in both.
VIEWS = [
    ("v", "{t.own}[{i} % 30]"),
    ("v", "{l.own}[{k} : {k} + 3]"),
    ("v", "{m.own}[:, {i} % 3]"),
    ("m", "{t.own}[{k} : {k} + 3]"),
    ("l", "{l.own}"),
]
CONSTANTS = {
    "s": ["0.0", "0.4"],
    "v": ["np.zeros(3)", "V"],
    "m": ["np.eye(3)", "M.T"],
    "l": ["np.zeros(80)", "L"],
    "t": ["np.ones((30, 3))", "T"],
    "i": ["0", "2"],
    "b": ["True", "False"],
}
_STARTS = {
    "s0": "x[0] * x[1]",
    "v0": "np.sin(x + V)",
    "m0": "np.sin(M * x + x[:, None])",
    "l0": "np.sin(L + x[0] * L[::-1] + x[2])",
    "t0": "np.sin(T + x)",
}
_OPENING = [f"{name} = {text}" for name, text in _STARTS.items()]
_MOST_DECISIONS = 2  # in one function, whose inner loops are recorded again on each of its paths


class _Unavailable(Exception):
    """The scope has no variable that a form needs."""


@dataclasses.dataclass
class _Scope:
    names: list
    own: list
    depth: int
    result: object = None  # from a scope, the text of what its function returns
    decisions: list = dataclasses.field(default_factory=list)  # which a function's arms share

    def arm(self):
        return dataclasses.replace(self, names=list(self.names), own=list(self.own))

    def inner(self, names, result):
        return _Scope(self.names + names, list(names), self.depth + 1, result)

    def add(self, name):
        self.names.append(name)
        self.own.append(name)


class _Gap:
    def __init__(self, writer, scope, kind, level):
        self._writer, self._scope, self._kind, self._level = writer, scope, kind, level

    def __format__(self, _):
        return self._writer.expression(self._scope, self._kind, self._level)

    @property
    def name(self):
        return self._writer.variable(self._scope.names, self._kind)

    @property
    def own(self):
        return self._writer.variable(self._scope.own, self._kind)


def _indented(lines):
    return ["    " + line for line in lines]


def _listed(items):
    return f"({', '.join(items)},)" if len(items) == 1 else f"({', '.join(items)})"


class _Writer:
    def __init__(self, seed, loops, depth, has_transforms):
        self._random, self._numbers = random.Random(seed), itertools.count(1)
        self._loops_left, self._depth, self._has_transforms = loops, depth, has_transforms

    def _pick(self, *choices):
        return choices[int(self._random.random() * len(choices))]

    def _chance(self, chance):
        return self._random.random() < chance

    def _kinds(self, kinds, most):
        return [self._pick(*kinds) for _ in range(self._pick(*range(1, most + 1)))]

    def _new(self, kind):
        return f"{kind}{next(self._numbers)}"

    def variable(self, names, kind):
        """Mostly the newest, so that few statements are dead, and reads meet writes."""
        if not (fitting := [name for name in names if name[0] == kind]):
            raise _Unavailable
        return fitting[-1] if self._chance(0.6) else self._pick(*fitting)

    def _filled(self, scope, form, level=1):
        gaps = {kind: _Gap(self, scope, kind, level) for kind in EXPRESSIONS}
        constant = round(self._random.uniform(-0.6, 0.6), 3) + 0.0005
        # A slice needs its ends to differ by a constant, so both are sums of one named variable.
        return form.format(**gaps, c=f"{constant:.4f}", k=self.variable(scope.names, "i"))

    def expression(self, scope, kind, level=2):
        has_one = any(name[0] == kind for name in scope.names)
        if has_one and (level <= 0 or self._chance(0.8 if kind in "ilt" else 0.3)):
            return self.variable(scope.names, kind)
        forms = EXPRESSIONS[kind][: 3 if level <= 0 else None]
        return self._filled(scope, self._pick(*forms), level - 1)

    def _fresh(self, scope, kind):
        """With memory of its own. An integer stays small enough to be the start of a slice."""
        text = self._filled(scope, self._pick(*EXPRESSIONS[kind]))
        return f"{text} % 17" if kind == "i" else text if kind in "sb" else f"1.0 * {text}"

    def _block(self, scope, count):
        lines = []
        while count:
            kinds = [self._define] * 2 + [self._write] * 5 + [self._rebind, self._view, self._swap]
            kinds += [self._branch] * 3 * (len(scope.decisions) < _MOST_DECISIONS)
            kinds += [self._loop] * 4 * (self._loops_left > 0 and scope.depth < self._depth)
            try:
                lines += self._pick(*kinds)(scope)
                count -= 1
            except _Unavailable:
                continue
        return lines

    def _define(self, scope):
        name = self._new(self._pick(*"sssvvvmlib"))
        line = f"{name} = {self._fresh(scope, name[0])}"
        scope.add(name)
        return [line]

    def _write(self, scope):
        kinds = {name[0] for name in scope.own}
        if not (forms := [form for form in WRITES if form[form.index(".own") - 1] in kinds]):
            raise _Unavailable
        return [self._filled(scope, self._pick(*forms))]

    def _rebind(self, scope):
        name = self.variable(scope.own, self._pick(*"ssvvmlib"))
        return [f"{name} = {self._fresh(scope, name[0])}"]

    def _view(self, scope):
        kind, form = self._pick(*VIEWS)
        text, name = self._filled(scope, form), self._new(kind)
        scope.add(name)
        return [f"{name} = {text}"]

    def _swap(self, scope):
        kind = self._pick(*SHAPES)
        a, b = self.variable(scope.own, kind), self.variable(scope.own[::-1], kind)
        if a == b:
            raise _Unavailable
        return [f"{a}, {b} = {b}, {a}"]

    def _branch(self, scope):
        lines = []
        for word in self._pick(["if"], ["if"], ["if", "else"], ["if", "else"], ["if", "elif", "else"]):
            scope.decisions.extend([word] * (word != "else"))
            lines.append("else:" if word == "else" else f"{word} {self.expression(scope, 'b')}:")
            arm = scope.arm()
            body = self._block(arm, self._pick(1, 1, 2))
            if word != "else" and self._chance(0.25):
                body.append(f"return {scope.result(arm)}")
            elif made := [name for name in arm.names[len(scope.names) :] if name[0] in SHAPES]:
                body += self._absorbed(scope, made)
            lines += _indented(body)
        return lines

    def _absorbed(self, scope, names):
        """Lines by which variables that are about to vanish still bear on the result."""
        if not (targets := [name for name in scope.own if name[0] in SHAPES]):
            return []
        target, total = self._pick(*targets), f"np.sin({' + '.join(map(_digest, names))})"
        if target[0] == "s":
            return [f"{target} = {target} + {total}"]
        return [f"{target}[{self.variable(scope.names, 'i')} % 3] += {total}"]

    def _loop(self, scope):
        self._loops_left -= 1
        kinds = [self._scan, self._scan, self._scan, self._totals, self._while, self._while, self._vmap]
        return self._pick(*kinds, self._vmap, *[self._transform] * 3 * self._has_transforms)(scope)

    def _function(self, scope, header, names, result, opening=()):
        inner = scope.inner(names, result)
        lines = [*opening, *self._block(inner, self._pick(1, 2, 3, 4))]
        if made := inner.own[len(names) :]:
            lines += self._absorbed(dataclasses.replace(inner, own=names), made)
        return [f"def {header}:", *_indented([*lines, f"return {result(inner)}"])]

    def _trips(self, scope):
        return self._pick(1, 2, 3, 3, 5) if scope.depth else self._pick(2, 3, 5, 7, 9, 18)

    def _start(self, scope, kind):
        if self._chance(0.3):
            return self._pick(*CONSTANTS[kind])
        return self.variable(scope.names, kind) if kind == "i" else self.expression(scope, kind, 1)

    def _next(self, scope, name):
        """A carry's next value. That of an array may be another carry, a view of one, or a capture."""
        if name[0] == "i":
            return self._pick(f"({name} + 1) % 17", self._fresh(scope, "i"))
        if self._chance({"s": 0.2, "b": 0.2, "v": 0.5, "m": 0.6}.get(name[0], 0.8)):
            return name
        other = self.expression(scope, name[0])
        return f"np.sin({name} + {other})" if name[0] in "sv" and self._chance(0.7) else other

    def _container(self, count):
        """From the texts of items, that of a container; and from its text, that of a tuple of the items."""
        keys = "pqrstu"[:count]
        bare = (lambda items: items[0]), (lambda text: f"({text},)")
        nested = (
            lambda items: f"({items[0]}, {{'rest': {_listed(items[1:])}}})",
            lambda text: f"({text}[0], *{text}[1]['rest'])",
        )
        keyed = (
            lambda items: f"dict({', '.join(map('{}={}'.format, keys, items))})",
            lambda text: _listed([f"{text}['{key}']" for key in keys]),
        )
        return self._pick((_listed, str), (_listed, str), keyed, bare if count == 1 else nested)

    def _sequence(self, scope, count):
        """The kind of a row, and an array with `count` of them."""
        forms = [("i", "np.arange({n}) % 17"), ("s", "{l.name}[:{n}]"), ("v", "{t.name}[1 : 1 + {n}]")]
        forms += [("s", "L[:{n}]"), ("b", "{l.name}[:{n}] > {c}"), ("i", "np.arange({n})[::-1] % 4")]
        forms += [("l", "np.sin(L[:{n}, None] + {l.name})"), ("m", "T[:{n}, None] * {m.name}")]
        kind, form = self._pick(*forms)
        return kind, self._filled(scope, form.replace("{n}", str(count)))

    def _results(self, scope, kinds, text):
        names = [self._new(kind) for kind in kinds]
        for name in names:
            scope.add(name)
        return [f"{_listed(names)} = {text}"]

    def _folded(self, scope, kinds, count, axis=0):
        """The stacked `rows`, each with weights that show any change of order."""
        stacks = (
            f"np.moveaxis(rows[{at}], {axis}, 0)" if axis else f"rows[{at}]" for at in range(len(kinds))
        )
        texts = [f"np.sin(np.tensordot(L[:{count}], {stack}, 1) / 2)" for stack in stacks]
        return self._results(scope, kinds, _listed(texts))

    def _carried(self):
        kinds = self._kinds("ssvvmllltttib", 3)
        return kinds + kinds[-1:] * self._chance(0.25)  # two of a kind can be swapped

    def _scan(self, scope):
        kinds, count, name = self._carried(), self._trips(scope), self._new("step")
        carries, (packed, unpacked) = list(map(self._new, kinds)), self._container(len(kinds))
        outputs = self._kinds("ssvvml", 2) if self._chance(0.6) else []
        sequences = [self._sequence(scope, count) for _ in range(self._pick(0, 1, 1))]
        sequences += [("i", f"np.arange({count}) % 17")] * self._chance(0.75)
        rows = [self._new(kind) for kind, _ in sequences]
        length = count if outputs else self._pick(count, count, 0, self._filled(scope, "{k} % 4"))
        source = _listed([text for _, text in sequences]) if rows else f"length={length}"
        call = f"scan({name}, {packed([self._start(scope, kind) for kind in kinds])}, {source})"

        def result(inner):
            y = _listed([self.expression(inner, kind) for kind in outputs]) if outputs else None
            return f"{packed([self._next(inner, carry) for carry in carries])}, {y}"

        opening = [f"{_listed(carries)} = {unpacked('carry')}", *[f"{_listed(rows)} = row"] * bool(rows)]
        lines = self._function(scope, f"{name}(carry, row)", carries + rows, result, opening)
        lines += [f"last, rows = {call}", *self._results(scope, kinds, unpacked("last"))]
        return lines + (self._folded(scope, outputs, count) if outputs else [])

    def _totals(self, scope):
        """A scan whose carries are a counter and running totals, so that its trips are independent."""
        kinds, count, name = self._kinds("ssvml", 2), self._trips(scope), self._new("add")
        kind, sequence = self._sequence(scope, count)
        row, counter = self._new(kind), self._new("i")
        starts = _listed([self._start(scope, kind) for kind in kinds])

        def result(inner):
            terms = [
                self._pick("", " + {}", " + {}", " - {}").format(self.expression(inner, x)) for x in kinds
            ]
            totals = _listed([f"carry[1][{at}]{term}" for at, term in enumerate(terms)])
            return f"(carry[0] + 1, {totals}), ({self.expression(inner, 's')},)"

        lines = self._function(
            scope, f"{name}(carry, {row})", [row, counter], result, [f"{counter} = carry[0]"]
        )
        lines.append(f"last, rows = scan({name}, (0, {starts}), {sequence})")
        return lines + self._results(scope, kinds, "last[1]") + self._folded(scope, "s", count)

    def _while(self, scope):
        kinds, name, counter = self._carried(), self._new("body"), self._new("i")
        carries, (packed, unpacked) = list(map(self._new, kinds)), self._container(len(kinds))
        opening = [f"{counter}, {_listed(carries)} = carry[0], {unpacked('carry[1]')}"]
        seen = scope.inner([*carries, counter], None)
        bound = self._pick(self._trips(scope), self._trips(scope), self._filled(scope, "{k} % 4"))
        test = self._pick("", " & (({s} < 0.7) | ({i} % 3 < 2))", " and ({i} < 2 or {b})")
        lines = [f"def {name}_goes_on(carry):", *_indented(opening)]
        lines.append(f"    return ({counter} < {bound}){self._filled(seen, test)}")
        start = packed([self._start(scope, kind) for kind in kinds])

        def result(inner):
            return f"carry[0] + 1, {packed([self._next(inner, carry) for carry in carries])}"

        lines += self._function(scope, f"{name}(carry)", [*carries, counter], result, opening)
        lines.append(f"last = while_loop({name}_goes_on, {name}, (0, {start}))")
        return lines + self._results(scope, ["i", *kinds], f"(last[0] % 17, *{unpacked('last[1]')})")

    def _vmap(self, scope):
        count, name, outputs = self._trips(scope), self._new("lane"), self._kinds("ssvvml", 2)
        names, arguments, axes = [], [], []
        for kind, text in (self._sequence(scope, count) for _ in range(self._pick(1, 2))):
            axes.append(self._pick(0, 0, -1))
            arguments.append(f"np.moveaxis({text}, 0, -1)" if axes[-1] else text)
            names.append(self._new(kind))
        opening, parameters = [], list(names)
        for kind in self._pick("", "v", "l", "t"):
            arguments.append(self.expression(scope, kind, 1))
            names.append(self._new(kind))
            opening.append(f"{names[-1]} = shared * 1.0")
            parameters.append("shared")
            axes.append(None)

        def result(inner):
            return _listed([self.expression(inner, kind) for kind in outputs])

        lines = self._function(scope, f"{name}({', '.join(parameters)})", names, result, opening)
        axis = self._pick(0, 0, -1)
        lines.append(f"rows = vmap({name}, {tuple(axes)}, {axis})({', '.join(arguments)})")
        return lines + self._folded(scope, outputs, count, axis)

    def _transform(self, scope):
        name, kind = self._new("inner"), self._pick(*"svvl")
        own, mode = self._new(kind), self._pick("reverse", "forward" if kind != "l" else "reverse")

        def result(inner):
            return f"np.sin({' + '.join(map(_digest, inner.own))})"

        lines = self._function(scope, f"{name}(point)", [own], result, [f"{own} = point * 1.0"])
        call = f"np.sin(grad({name}, mode={mode!r})({self.expression(scope, kind, 1)}))"
        return lines + self._results(scope, kind, f"({call},)")

    def program(self):
        names = [*_STARTS, "i0"]
        scope = _Scope(names, list(names), 0, decisions=[None] * _MOST_DECISIONS)
        lines = [*_OPENING, "i0 = 1", *self._loop(scope)]
        while self._loops_left > 0 and self._chance(0.5):
            lines += self._block(scope, 1) + self._loop(scope)
        return [*lines, f"return np.stack([{', '.join(map(_digest, scope.names))}])"]

    def lane(self):
        def result(inner):
            return f"np.sin({' + '.join(map(_digest, inner.own))})"

        return self._function(_Scope([], [], 0), "lane(x, i0)", [*_STARTS, "i0"], result, _OPENING)


def _whole(lines):
    return "\n".join([HEADER, "", "def program(x, scan, while_loop, vmap, grad):", *_indented(lines), ""])


def _digest(name):
    """One number that depends on all the entries of a variable."""
    if name[0] in "sib":
        return name if name[0] == "s" else f"{name} * s0 / 7"
    return f"np.sum({name} * {name[0].upper()}) / {3 if name[0] in 'vm' else 9}"


def source(seed, loops=3, depth=3, has_transforms=False):
    """With at most so many `loops`, and so deep. One that `has_transforms` takes no complex step."""
    return _whole(_Writer(seed, loops, depth, has_transforms).program())


def sparse_source(seed):
    """A program that maps a random function over overlapping stretches of its argument, of any length."""
    writer = _Writer(seed, loops=seed % 2, depth=2, has_transforms=False)
    ends = [
        "rows = np.stack([x[:-2], x[1:-1], x[2:]], 1)",
        "return vmap(lane, (0, 0), 0)(rows, np.arange(len(rows)))",
    ]
    return _whole([*writer.lane(), *ends])


def _mapped(f, *trees):
    if isinstance(first := trees[0], dict):
        return {key: _mapped(f, *(tree[key] for tree in trees)) for key in first}
    if isinstance(first, tuple):
        return tuple(_mapped(f, *items) for items in zip(*trees, strict=True))
    return None if first is None else f(*trees)


class PythonLoops:
    """What the three loops mean. Adding `zero` copies an array, and lets it hold whatever `zero` is."""

    def __init__(self, zero):
        self._zero = zero

    def _own(self, tree):
        return _mapped(lambda x: x if np.result_type(x).kind in "ib" else x + self._zero, tree)

    def scan(self, f, init, xs=None, length=None):
        carry, ys = self._own(init), []
        for at in range(len(xs[0] if isinstance(xs, tuple) else xs) if length is None else length):
            carry, y = self._own(f(carry, self._own(_mapped(lambda x, at=at: x[at], xs))))
            ys.append(y)
        return carry, _mapped(lambda *rows: np.stack(rows), *ys) if ys else None

    def while_loop(self, cond, body, init):
        carry = self._own(init)
        while cond(carry):
            carry = self._own(body(carry))
        return carry

    def vmap(self, f, in_axes, out_axes):
        def mapped(*args):
            pairs = list(zip(args, in_axes, strict=True))
            ys = []
            for at in range(args[0].shape[in_axes[0]]):
                own = [x if axis is None else self._own(np.take(x, at, axis)) for x, axis in pairs]
                ys.append(self._own(f(*own)))
            return _mapped(lambda *rows: np.stack(rows, out_axes), *ys)

        return mapped


class Program:
    """Each method is the same function."""

    def __init__(self, text):
        name = f"<loop program {hash(text):x}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        names = {"__name__": "loop_program"}
        exec(compile(text, name, "exec"), names)
        self._run, self._slope = names["program"], names["energy_slope"]

    def staged(self, x):
        return self._run(x, duals.scan, duals.while_loop, duals.vmap, duals.grad)

    def unrolled(self, x):
        loops = PythonLoops(0 * x[0])
        return self._run(x, loops.scan, loops.while_loop, loops.vmap, duals.grad)

    def plain(self, x):
        """With no part of duals."""
        loops = PythonLoops(0 * x[0])
        return self._run(x, loops.scan, loops.while_loop, loops.vmap, lambda _: self._slope)


def complex_steps(f, x):
    return np.stack([f(x + 1e-100j * unit).imag * 1e100 for unit in np.eye(len(x))], -1)


def points(seed):
    return np.random.default_rng(seed).uniform(-1, 1, (2, SIZE))
