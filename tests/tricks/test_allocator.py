"""When duals retunes glibc's allocator. Each test starts an interpreter of its own."""

import ctypes
import platform

import pytest

from tests.processes import printed_by

# Whether glibc maps a large block on its own, which it does until it has freed a larger one.
IS_MAPPED = """
import ctypes
import numpy as np
import duals
{}

class Info(ctypes.Structure):
    _fields_ = [("others", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("rest", ctypes.c_size_t * 5)]

info = ctypes.CDLL(None).mallinfo2
info.restype = Info
before = info().mapped
block = bytearray(20_000_000)
print(info().mapped - before >= len(block))
"""
needs_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="the C library is not glibc 2.33 or later",
)


@needs_glibc
@pytest.mark.parametrize(
    "step", ["from duals import *", "duals.hessian(lambda x: np.sum(x**3))(np.ones(20))"]
)
def test_importing_leaves_it_alone_and_so_does_a_small_pass(step, tmp_path):
    assert printed_by(IS_MAPPED.format(step), tmp_path) == "True"


@needs_glibc
@pytest.mark.parametrize("transform", ["derivative(f)", "grad(f, mode='forward')", "grad(f, mode='reverse')"])
def test_a_large_pass_keeps_freed_memory_though_its_input_and_output_are_small(transform, tmp_path):
    step = f"f = lambda a: np.sum(a * np.ones(10_000)); duals.{transform}(1.0)"
    assert printed_by(IS_MAPPED.format(step), tmp_path) == "False"
