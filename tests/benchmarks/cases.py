"""A whole program with its peers, and each peer's quickest call from NumPy arrays to NumPy arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    args: tuple
    derive: Callable  # builds the function of `args` that duals.jit gets
    peers: dict  # by name, a function that builds the same
    rtol: float = 1e-8
    allowance: float = 1  # the multiple of the peer's time that counts as level, if it is made for this case


def x64():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax, jax.numpy


def jax_jit(g):
    jax, _ = x64()
    compiled = jax.jit(g)
    return lambda *args: jax.tree.map(np.asarray, compiled(*args))


def beside_jax(args, derive, for_jax, rtol=1e-8):
    """`for_jax` builds the function that jax.jit gets."""
    return Case(args, derive, {"jax": lambda: jax_jit(for_jax())}, rtol)


def casadi_call(symbols, result):
    """Through CasADi's buffer call. The result comes back as a sparse matrix of SciPy's."""
    import casadi

    function = casadi.Function("f", symbols, [result], {"cse": True})
    buffer, run = function.buffer()
    shell = casadi.DM(result.sparsity(), 1).sparse()
    buffer.set_res(0, memoryview(shell.data))

    def call(*args, _keep=function):
        for at, x in enumerate(args):
            buffer.set_arg(at, memoryview(x))
        run()
        return shell

    return call
