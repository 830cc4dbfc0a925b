"""A recording runs paths that no trip may take. Nothing of that must show."""

import functools
import logging
import os
import sys
import types
import warnings

import numpy as np
import pytest

import duals
from tests.native.capture.checks import assert_one_program, checked, inputs


def diverging(on_divergence):
    def f(p, data):
        y = p[0]
        for x in data:
            y = 0.9 * y + p[1] * x
            if y > 1e9:
                on_divergence(y)
        return y

    return f


def without_source(text, **names):
    return eval(compile(text, "<unknown>", "eval"), {"__name__": "model", **names})


@pytest.mark.parametrize(
    "act",
    [
        lambda path, y: os.remove(path),
        lambda path, y: path.write_text("lost"),
        lambda path, y: np.savetxt(path, [1.0]),
        lambda path, y: np.zeros(2).tofile(path),
        lambda path, y: sys.exit("diverged"),
        without_source("lambda path, y: remove(path)", remove=os.remove),
    ],
)
def test_a_branch_that_is_not_taken_does_not_act(act, tmp_path):
    (path := tmp_path / "checkpoint").write_text("kept")
    checked(
        diverging(functools.partial(act, str(path) if "write" not in act.__code__.co_names else path)), "grad"
    )
    assert path.read_text() == "kept"


def test_nor_does_it_count_or_log():
    notes = types.SimpleNamespace(failures=0, log=[])

    def note(y):
        notes.failures += 1
        notes.log.append("diverged")

    assert_one_program(checked(diverging(note), "grad"))
    assert (notes.failures, notes.log) == (0, [])


def test_messages_are_left_out(capsys, caplog):
    def f(p, data):
        y = p[0]
        for i, x in enumerate(data):
            y = 0.9 * y + p[1] * x
            if i % 10 == 0:
                print(i, y, f"{y:.3f}", "%d %.2f" % (i, y), round(y, 2), "up" if x > 0 else "down")  # noqa: UP031
                logging.getLogger("model").error("step %s of %s", i, np.size(data))
            if y > 1e9:
                warnings.warn(f"diverged to {y}", stacklevel=1)
        return y

    compiled, [(p, data)] = duals.jit(f), inputs(1)
    result = compiled(p, data)
    assert (capsys.readouterr().out, caplog.text) == ("", "")
    assert result == pytest.approx(f(p, data))
    assert_one_program(compiled)


def test_what_a_message_calls_still_counts():
    def f(p, data):
        state = {"total": 0.0, "shown": 0.0}

        def added(x):
            state["total"] += x * p[0]
            return state["total"]

        def shown(x):
            state["shown"] += float(f"{x:.2f}")

        for x in data:
            logging.debug("%s", added(x))
        for x in np.arange(40.0) / 7:
            logging.debug("%s", shown(x))
        return state["total"] + state["shown"]

    assert checked(f, "value", inputs(2))


def test_a_cache_keeps_nothing_of_a_recording():
    def f(p, data):
        @functools.cache
        def work():
            return np.zeros(1)

        total = 0.0
        for x in data:
            counts = work()
            counts += 1
            total += counts[0] * x * p[0]
        return total

    assert checked(f, "grad")
