"""One specialisation of a compiled function: a program, and the ways into it from Python."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duals._core.conventions import policy, quiet
from duals._native import runtime
from duals._native.program import Program
from duals._native.recording import Computed, Recording
from duals._native.runtime import Item
from duals._native.script import Script
from duals._native.signature import SIMPLE, Signature, has_own_state, is_input
from duals._transforms.trees import Tree, unflatten


class Variant:
    """``run(*inputs)`` gives the result, or raises `Miss`.

    `entry` takes the arguments of `f` itself, and passes on to `otherwise` what it cannot answer.
    """

    def __init__(
        self, call: Signature, recording: Recording, careful: bool, otherwise: Callable[..., Any]
    ) -> None:
        self.careful, self.needs_care = careful, False
        self.pins_floats = recording.trace.pins_floats
        self.program = Program(recording.trace.graph, [leaf.node for leaf in recording.computed], careful)
        self.run = _packing(self.program, recording)
        self.entry = _native_entry(self.program, call, recording, otherwise) or (
            otherwise if call.has_objects else _python_entry(self.run, call, otherwise)
        )


def _packing(program: Program, recording: Recording) -> Callable[..., Any]:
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
        if tree.keys is not None:
            pairs = (f"{script.refer(key)}: {item}" for key, item in zip(tree.keys, items, strict=True))
            text = f"{{{', '.join(pairs)}}}"
        else:
            text = f"{'*' * hasattr(tree.kind, '_fields')}[{', '.join(items)}]"
        return text if tree.kind in (dict, list) else f"{script.refer(tree.kind)}({text})"

    ran = f"{script.refer(quiet)}().run({script.refer(program.run)}, *inputs)"
    return script.function(["*inputs"], [f"[{', '.join(names)}] = {ran}", f"return {packed(recording.tree)}"])


def _native_entry(
    program: Program, call: Signature, recording: Recording, otherwise: Callable[..., Any]
) -> Callable[..., Any] | None:
    """One builtin for the whole call, if that has no containers, no keywords and no calls of NumPy."""
    args, kwargs = unflatten(call.tree, call.leaves)
    items = [item for item in map(_item, args) if item is not None]
    tree, types = recording.tree, [leaf.type for leaf in recording.computed]
    if not program.is_direct or kwargs or len(items) < len(args):
        return None
    if tree is not None and (tree.kind is not tuple or any(tree.children)):
        return None
    if not 0 < len(types) == len(recording.leaves) or not set(types) <= {np.ndarray, np.float64, float}:
        return None
    return program.direct(items, types, tree is not None, otherwise)


def _item(arg: Any) -> Item | None:
    if type(arg) in (float, np.float64):
        return Item(runtime.FLOAT, 0, type(arg))
    if type(arg) in SIMPLE:
        return Item(runtime.FIXED, 0, type(arg), arg)
    if type(arg) is np.ndarray and is_input(arg) and arg.flags.c_contiguous and len(arg.data.format) == 1:
        return Item(runtime.ARRAY, 0, np.ndarray, None, arg.nbytes, arg.data.format, arg.shape)
    return None


def _python_entry(
    run: Callable[..., Any], call: Signature, otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """Compares the arguments with `call` in straight code, several times faster than making a signature."""
    script, leaves = Script(), iter(call.leaves)
    inputs: list[str] = []
    passed_on = f"return {script.refer(otherwise)}(*args, **kwargs)"

    def checks(name: str, tree: Tree | None) -> Iterator[str]:
        if tree is None:
            leaf = next(leaves)
            yield f"if {_mismatch(script, name, leaf)}: {passed_on}"
            inputs.extend([name] * is_input(leaf))
            return
        parts = [f"{name}_{at}" for at in range(len(tree.children))]
        differs = f"len({name}) != {len(parts)}"
        if tree.keys is not None:
            differs = f"tuple({name}) != {script.refer(tree.keys)}"
            if not all(type(key) is str for key in tree.keys):
                differs += f" or list(map(type, {name})) != {script.refer(list(map(type, tree.keys)))}"
        if tree.kind.__dictoffset__:
            differs += f" or {script.refer(has_own_state)}({name})"
        yield f"if type({name}) is not {script.refer(tree.kind)} or {differs}: {passed_on}"
        yield f"[{', '.join(parts)}] = {name}{'' if tree.keys is None else '.values()'}"
        for part, child in zip(parts, tree.children, strict=True):
            yield from checks(part, child)

    assert call.tree is not None
    body = [f"if {script.refer(policy)}.strict: {passed_on}"]
    for name, tree in zip(("args", "kwargs"), call.tree.children, strict=True):
        body += checks(name, tree)
    body += [f"try: return {script.refer(run)}({', '.join(inputs)})", "except Exception: pass", passed_on]
    return script.function(["*args", "**kwargs"], body)


def _mismatch(script: Script, name: str, leaf: Any) -> str:
    """The test for whether the variable `name` would give another signature than `leaf`."""
    tests = [f"type({name}) is not {script.refer(type(leaf))}"]
    if not is_input(leaf):
        tests.append(f"{name} != {script.refer(leaf)}")
    elif isinstance(leaf, np.ndarray):
        tests += [f"{name}.{x} != {script.refer(getattr(leaf, x))}" for x in ("shape", "dtype", "strides")]
    return " or ".join(tests)
