"""How a population front depends on the growth rate in each cell, computed by two processes."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

import duals


def final_density(growth, steps=300):
    """Fisher's equation on a ring. It is at the top level of its module, so workers can import it."""
    density = np.exp(-(np.linspace(-20, 20, len(growth)) ** 2))
    for _ in range(steps):
        spread = np.roll(density, 1) - 2 * density + np.roll(density, -1)
        density = density + 0.2 * spread + growth * density * (1 - density)
    return density


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        sensitivities = duals.jacobian(final_density, mode="forward", chunk=50, executor=pool, progress=True)
        J = sensitivities(np.full(200, 0.05))
    effect = J.sum(axis=0)[100:]
    print(f"Faster growth adds most to the population {effect.argmax()} cells from where it began.")
