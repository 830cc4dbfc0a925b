"""Derivatives of larger models: many independent points, and chunks on several workers."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

import duals
from tests.benchmarks.timing import best_times, once, row


def compressible(xp, F):
    log_J = xp.log(xp.linalg.det(F))
    return 0.5 * (xp.sum(F * F, axis=(-2, -1)) - 3) - log_J + 0.75 * log_J**2


def split(xp, F):
    """With separate terms for the change of shape and the change of volume."""
    C = xp.swapaxes(F, -1, -2) @ F
    J = xp.sqrt(xp.linalg.det(C))
    return 0.5 * (J ** (-2 / 3) * xp.trace(C, axis1=-2, axis2=-1) - 3) + 2 * (J - 1) ** 2


def batched():
    """Two neo-Hookean energies at 10⁴ points. Our times include the probe for mixing."""
    import jax

    jax.config.update("jax_enable_x64", True)
    F = np.eye(3) + 0.1 * np.random.default_rng(0).standard_normal((10_000, 3, 3))
    on_device = jax.numpy.asarray(F)
    row("10⁴ points", "Plain, ms", "jit, ms", "jax.jit(vmap), ms", "First call, s", "JAX's, s", head=True)
    targets = []
    for energy in (compressible, split):
        for what, name in (("stress", "grad"), ("tangent", "hessian")):
            plain = getattr(duals, name)(functools.partial(energy, np), batch_ndim=1)
            mapped = jax.jit(jax.vmap(getattr(jax, name)(functools.partial(energy, jax.numpy))))
            calls = {
                "plain": plain,
                "jit": duals.jit(plain),
                "jax": lambda _, mapped=mapped: mapped(on_device).block_until_ready(),
            }
            first = [once(calls[key], F) for key in ("jit", "jax")]
            for key in ("plain", "jit"):
                np.testing.assert_allclose(calls[key](F), calls["jax"](F), rtol=1e-9, atol=1e-9)
            times = best_times(calls, F)
            row(f"{what}, {energy.__name__}", *(time * 1e3 for time in times.values()), *first)
            targets.append((f"{what}, {energy.__name__}, over JAX", times["jit"] / times["jax"], 1.0))
    return targets


def reaction_and_diffusion(u):
    for _ in range(400):
        u = u + 0.2 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) + 0.01 * np.sin(u) * (1 - u * u)
    return u


def workers():
    """A 512 x 512 Jacobian through 400 time steps, in the same 8 chunks each time."""
    import dask
    from distributed import Client, LocalCluster

    x = np.linspace(0, 1, 512)
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}),
        ThreadPoolExecutor(2) as threads,
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes,
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        # Without pure=False, Dask could answer a repeated call from memory.
        pools = {
            "none": None,
            "threads": threads,
            "processes": processes,
            "Dask": client.get_executor(pure=False),
        }
        calls = {
            name: duals.jacobian(reaction_and_diffusion, mode="forward", chunk=64, executor=pool)
            for name, pool in pools.items()
        }
        expected, *others = (call(x) for call in calls.values())
        for found in others:
            np.testing.assert_array_equal(found, expected)
        times = best_times(calls, x, rounds=3)
    row("Two workers", "Time, s", "Speed-up", head=True)
    for name, time in times.items():
        row(name, time, times["none"] / time)
    return [("two processes over none", times["processes"] / times["none"], 0.7)]
