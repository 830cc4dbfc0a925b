"""LLVM under Ctrl-C, threads and forks, and the names that other platforms need."""

import concurrent.futures
import ctypes
import gc
import itertools
import os
import signal
import sys
import threading
import types

import llvmlite.binding
import numpy as np
import pytest

import duals
from duals._native.codegen import machine

SOURCE = "define i64 @answer() {\nret i64 42\n}"


def answer(code):
    return ctypes.CFUNCTYPE(ctypes.c_int64)(code.address("answer"))()


def is_free(lock):
    """Whether another thread can take `lock`."""

    def attempt():
        return lock.acquire(blocking=False) and lock.release() is None

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(attempt).result()


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_at_any_call_arrives_and_leaves_no_lock_held(ctrl_c):
    target = machine.current()
    answer(target.compile(SOURCE))
    gc.collect()
    for moment in itertools.count(0, 3):
        events = itertools.count()

        def interrupt(frame, event, _, events=events, moment=moment):
            if event in ("call", "c_return") and next(events) == moment:
                signal.raise_signal(signal.SIGINT)

        try:
            sys.setprofile(interrupt)
            answer(target.compile(SOURCE))
            sys.setprofile(None)
        except KeyboardInterrupt:
            sys.setprofile(None)
        else:
            break
        assert is_free(machine.lock)
        assert is_free(llvmlite.binding.ffi.lib._lock._lock)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert next(events) <= moment  # the run that ended well had no Ctrl-C to lose
    assert moment > 100
    assert answer(target.compile(SOURCE)) == 42


def test_a_users_handler_gets_ctrl_c_afterwards(ctrl_c, monkeypatch):
    order, parse = [], machine.llvm.parse_assembly

    def interrupted(*args):
        signal.raise_signal(signal.SIGINT)
        order.append("parse")
        return parse(*args)

    signal.signal(signal.SIGINT, lambda number, frame: order.append(number))
    monkeypatch.setattr(machine.llvm, "parse_assembly", interrupted)
    assert answer(machine.current().compile(SOURCE)) == 42
    assert order == ["parse", signal.SIGINT]


def test_dropping_code_runs_no_python_and_the_next_compilation_frees_it():
    code, calls = machine.current().compile(SOURCE), []
    engine = code._engine
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    del code
    sys.setprofile(None)
    assert not calls
    machine.current().compile(SOURCE)
    assert engine.closed


@pytest.mark.parametrize("body", ["nonsense", "%x = add i64 %x, 1\nret i64 %x"])
def test_a_refused_module_does_no_harm(body):
    with pytest.raises(RuntimeError):
        machine.current().compile(f"define i64 @answer() {{\n{body}\n}}")
    gc.collect(0)
    assert answer(machine.current().compile(SOURCE)) == 42


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_frees_code():
    target, freeing, forking = machine.current(), threading.Event(), threading.Event()
    code = target.compile(SOURCE)
    dispose = code._engine._dispose

    def slowly():
        with llvmlite.binding.ffi.lib._lock:
            freeing.set()
            forking.wait(0.1)  # a fork that does not wait for this thread comes now
            dispose()

    code._engine._dispose, codes = slowly, [code]
    del code
    thread = threading.Thread(target=lambda: (codes.clear(), target.compile(SOURCE)))
    thread.start()
    assert freeing.wait(60)
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit(answer(target.compile(SOURCE)))
        finally:
            os._exit(1)
    forking.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


def test_on_windows_libm_is_the_ucrts(monkeypatch):
    class Library(str):
        def __getattr__(self, name):
            return f"{self}.{name}"

    duals.jit(np.negative)(1.0)  # the entry point links Python's own names, once
    monkeypatch.setenv("DUALS_PORTABLE", "1")
    machine.current()
    linked = {}
    monkeypatch.setattr(machine, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr(machine, "ctypes", types.SimpleNamespace(CDLL=Library))
    monkeypatch.setattr(machine, "link", linked.__setitem__)
    duals.jit(lambda x: np.hypot(np.exp(x), np.floor(x) % 3))(np.ones(20, np.float32))
    for name in ("exp", "hypot", "fmod", "floorf", "rint"):
        assert linked[name] == f"ucrtbase.{name}"


def test_on_aarch64_libmvec_has_other_names(monkeypatch):
    library, linked = types.SimpleNamespace(_ZGVnN2v_log=1, _ZGVnN2vv_atan2=2), {}
    features = llvmlite.binding.FeatureMap(neon=True, sve=True)
    monkeypatch.setattr(machine, "platform", types.SimpleNamespace(machine=lambda: "aarch64"))
    monkeypatch.setattr(machine.llvm, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(machine, "ctypes", types.SimpleNamespace(CDLL={"libmvec.so.1": library}.get))
    monkeypatch.setattr(machine, "link", linked.__setitem__)
    target = machine.Machine(portable=False)
    assert target.vector_function("log", 1) == "_ZGVnN2v_log"
    assert target.vector_function("atan2", 2) == "_ZGVnN2vv_atan2"
    assert target.vector_function("erfc", 1) is None  # as in an older glibc
    assert linked == vars(library)
