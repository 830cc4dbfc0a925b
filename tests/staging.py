"""A loop that cannot be recorded runs in Python and gives the right result, so a test would not notice.

Import `always_staged` into a test module, and ask for it as a fixture.
"""

import sys
import traceback
import types

import pytest

import duals
from duals._control import mapping, recording, sequences
from duals._loops import reversal


def _fail(what, error):
    """Not with an `Exception`, which an outer loop or `jit` would take for a reason to fall back."""
    details = "".join(traceback.format_exception(error, limit=-4)) if error else ""
    pytest.fail(f"{what} fell back to Python: {getattr(error, 'reason', error)}\n{details}")


def _only_staged(roots, trips, is_worth_it, staged, stepwise, **options):
    errors = [None]

    def watched(recorder):
        try:
            return staged(recorder)
        except BaseException as error:
            errors.append(error)
            raise

    def refuse():
        _fail("A loop", errors[-1])

    return recording.staged_or_stepwise(roots, trips, True, watched, refuse, **options)


def forbid_fallbacks(monkeypatch):
    monkeypatch.setattr(recording, "FEW_TRIPS", 0)
    for module in (mapping, sequences):
        monkeypatch.setattr(module, "staged_or_stepwise", _only_staged)
    refusing = types.SimpleNamespace(unrolled=lambda *_, **__: _fail("The way back", sys.exception()))
    monkeypatch.setattr(reversal, "loop", refusing)


@pytest.fixture
def always_staged(monkeypatch):
    """Every `scan`, `while_loop` and `vmap` is recorded, however short or plain, or else the test fails."""
    forbid_fallbacks(monkeypatch)


def assert_compiled_whole(compiled):
    report = duals.jit_report(compiled)
    assert (report.fallbacks, report.unrolled) == ((), ()), str(report)
    assert report.variants
