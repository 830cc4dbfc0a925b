"""One specialisation of a compiled function: a program, and the ways into it from Python."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duals._array.python_numbers import EXACT_INTS
from duals._array.trees import Tree, unflatten
from duals._array.trees.containers import PLAIN, contents, is_record
from duals._core.conventions import quiet
from duals._core.script import Script
from duals._native.misses import CarriesDerivative, Miss, Untraceable
from duals._native.run import runtime
from duals._native.run.program import Program
from duals._native.run.runtime import Item
from duals._native.signature import Signature, has_own_state, is_count, is_object, is_value
from duals._native.specialising import Specialisation
from duals._native.state.facts import Fact
from duals._native.state.pickled import Pickled, state_of
from duals._native.trace.recording import Computed, TracedCall
from duals._tricks.callers import raise_if_signalled


class Variant:
    """``run(*inputs)`` gives the result, or raises `Miss`.

    `entry` takes the arguments of `f` itself, and passes on to `otherwise` what it cannot answer.
    """

    def __init__(self, traced: Specialisation, careful: bool, otherwise: Callable[..., Any]) -> None:
        call, recording = traced.call, traced.recording
        self.careful, self.needs_care = careful, False
        self.pins_floats, self.pins_ints = recording.trace.pins_floats, recording.trace.pins_ints
        results = [leaf.node for leaf in recording.computed]
        # A NaN inside a sparse matrix is then watched for as in an array, which spares careful products.
        results += [x for node in results if node.packs for x in node.args]
        self.program = Program(recording.trace.graph, results, careful)
        self.run = _packing(self.program, recording)
        self.facts, self._holds = traced.facts, runtime.checker(traced.facts)
        self._key, self._inputs, self._sources = call.key, call.inputs, traced.sources
        self._ints = {at: call.leaves[at] for at in call.places(is_count)}
        self.objects = {at: call.leaves[at] for at in call.places(is_object)}
        self._identities, self.takes_alike = traced.identities, traced.takes_alike and bool(self.objects)
        self._digest: int | None = None  # of the objects' state when last seen, to spare most comparisons
        facts = [runtime.UNHINDERED, *traced.facts]
        native = _native_entry(self.program, traced, facts, otherwise)
        self.entry = native or _python_entry(self.run, traced, facts, otherwise)

    def is_current(self, call: Signature) -> bool:
        """Whether `call` has the same objects, and all else is unchanged."""
        return all(x is call.leaves[at] for at, x in self.objects.items()) and self._holds()

    def is_alike(self, state: Pickled) -> bool:
        """Likewise, for a call whose objects are others, and in this `state`."""
        if not self.takes_alike or self._digest not in (None, hash(state.data)):
            return False
        own = state_of(list(self.objects.values()))
        self._digest = hash(own.data) if own else None
        return own == state and self._holds()

    def inputs(self, call: Signature) -> list[Any] | None:
        """Those for a `call` with the same key and a current state, or None if it needs another variant."""
        try:
            call = call.with_values([slot.get() for slot in self._sources])
        except (CarriesDerivative, Untraceable, RecursionError):  # what is there now can be no input
            return None
        if self._sources and call.key != self._key:
            return None
        if any(call.leaves[at] != x for at, x in self._ints.items()):
            return None
        inputs = [call.leaves[at] for at in self._inputs]
        return inputs if self._identities is None or self._identities.are_distinct(*inputs) else None


def _packing(program: Program, recording: TracedCall) -> Callable[..., Any]:
    """Runs `program`, and gives its arrays the types and the containers of the result."""
    script = Script()
    names = [f"v{at}" for at in range(len(recording.computed))]
    arrays, leaves = iter(names), iter(recording.leaves)

    def packed(tree: Tree | None) -> str:
        if tree is None:
            leaf = next(leaves)
            if not isinstance(leaf, Computed):
                return script.refer(leaf)
            if issubclass(leaf.type, np.generic):
                return f"{next(arrays)}[()]"
            return next(arrays) if leaf.type is np.ndarray else f"{next(arrays)}.item()"
        items = list(map(packed, tree.children))
        if tree.kind is dict and not tree.states:
            pairs = (f"{script.refer(key)}: {item}" for key, item in zip(tree.keys or (), items, strict=True))
            return f"{{{', '.join(pairs)}}}"
        text = f"[{', '.join(items)}]"
        if tree.kind in (list, tuple) and not tree.states:
            return text if tree.kind is list else f"tuple({text})"
        shell = tree._replace(children=(None,) * len(items))
        return f"{script.refer(unflatten)}({script.refer(shell)}, {text})"

    ran = f"{script.refer(quiet)}().run({script.refer(program.run)}, *inputs)"
    lines = [f"[{', '.join([*names, '*_'])}] = {ran}", f"return {packed(recording.tree)}"]
    return script.function(["*inputs"], lines)


def _native_entry(
    program: Program, traced: Specialisation, facts: list[Fact], otherwise: Callable[..., Any]
) -> Callable[..., Any] | None:
    """One builtin for the whole call, if that has no containers, no keywords and no calls of NumPy."""
    call, recording = traced.call, traced.recording
    args, kwargs, values = unflatten(call.tree, call.leaves)
    if not program.is_direct or kwargs or traced.identities is not None:
        return None
    sources, items = [None] * len(args) + traced.sources, []
    for at, (arg, source) in enumerate(zip((*args, *values), sources, strict=True)):
        item = None if isinstance(arg, PLAIN) or type(arg) in call.opens else _item(arg, at in call.inputs)
        if item is None:
            return None
        items.append(item._replace(source=source))
    tree, types = recording.tree, [leaf.type for leaf in recording.computed]
    if tree is not None and (tree.kind is not tuple or any(tree.children)):
        return None
    if not 0 < len(types) == len(recording.leaves) or not set(types) <= {np.ndarray, np.float64, float}:
        return None
    return program.direct(items, types, tree is not None, otherwise, facts)


def _item(arg: Any, is_an_input: bool) -> Item | None:
    if not is_an_input:
        return Item(runtime.FIXED if is_value(arg) else runtime.SAME, 0, type(arg), arg)
    if type(arg) in (float, np.float64) or is_count(arg):
        return Item(runtime.INT if is_count(arg) else runtime.FLOAT, 0, type(arg))
    if type(arg) is np.ndarray and arg.flags.c_contiguous and len(arg.data.format) == 1:
        return Item(runtime.ARRAY, 0, np.ndarray, None, arg.nbytes, arg.data.format, arg.shape)
    return None


def _python_entry(
    run: Callable[..., Any], traced: Specialisation, facts: list[Fact], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """Compares the arguments with the traced ones in straight code, which is faster than a signature."""
    call, script = traced.call, Script()
    leaves, places = iter(enumerate(call.leaves)), set(call.inputs)
    inputs: list[str] = []
    passed_on = f"return {script.refer(otherwise)}(*args, **kwargs)"

    def checks(name: str, tree: Tree | None) -> Iterator[str]:
        if tree is None:
            at, leaf = next(leaves)
            yield f"if {_mismatch(script, name, leaf, at in places)}: {passed_on}"
            inputs.extend([name] * (at in places))
            return
        parts = [f"{name}_{at}" for at in range(len(tree.children))]
        differs = f"len({name}) != {len(parts)}"
        keys, items = f"tuple({name})", f"{name}{'' if tree.keys is None else '.values()'}"
        if tree.kind not in PLAIN:  # whose own methods may give something else than what is stored
            keys, items = f"(held := {script.refer(contents)}({name}))[0]", "held[1]"
            differs = f"len((held := {script.refer(contents)}({name}))[1]) != {len(parts)}"
        if tree.keys is not None:
            differs = f"{keys} != {script.refer(tree.keys)}"
            if not all(type(key) is str for key in tree.keys):
                differs += f" or list(map(type, {name})) != {script.refer(list(map(type, tree.keys)))}"
        if tree.kind.__dictoffset__ and not is_record(tree.kind):
            differs += f" or {script.refer(has_own_state)}({name})"
        yield f"if type({name}) is not {script.refer(tree.kind)} or {differs}: {passed_on}"
        yield f"[{', '.join(parts)}] = {items}"
        for part, child in zip(parts, tree.children, strict=True):
            yield from checks(part, child)

    assert call.tree is not None
    args, kwargs, values = call.tree.children
    assert values is not None
    body = [f"if not {script.refer(runtime.checker(facts))}(): {passed_on}"]
    body += [*checks("args", args), *checks("kwargs", kwargs)]
    for at, (slot, tree) in enumerate(zip(traced.sources, values.children, strict=True)):
        body += [f"value{at} = {script.refer(slot.get)}()", *checks(f"value{at}", tree)]
    given = ", ".join(inputs)
    if traced.identities is not None:
        body.append(f"if not {script.refer(traced.identities.are_distinct)}({given}): {passed_on}")
    body.append(f"try: return {script.refer(run)}({given})")
    body.append(f"except {script.refer(Miss)}: pass")  # `otherwise` sees why
    body.append(f"except Exception as error: {script.refer(raise_if_signalled)}(error)")
    return script.function(["*args", "**kwargs"], [*body, passed_on])


def _mismatch(script: Script, name: str, leaf: Any, is_an_input: bool) -> str:
    """The test for whether the variable `name` needs another variant than `leaf`."""
    if is_object(leaf):
        return f"{name} is not {script.refer(leaf)}"
    tests = [f"type({name}) is not {script.refer(type(leaf))}"]
    if not is_an_input:
        tests.append(f"{name} != {script.refer(leaf)}")
    elif is_count(leaf):
        tests.append(f"not {-EXACT_INTS} < {name} < {EXACT_INTS}")
    elif isinstance(leaf, np.ndarray):
        tests += [f"{name}.{x} != {script.refer(getattr(leaf, x))}" for x in ("shape", "dtype", "strides")]
    return " or ".join(tests)
