"""What every callable that duals returns has in common."""

import copy
import inspect
import pickle

import numpy as np
import pytest

import duals

X = np.array([1.0, 2.0])
NAMES = "grad value_and_grad jacobian value_and_jacobian hessian derivative sparse_jacobian sparse_hessian"
each_wrapper = pytest.mark.parametrize("name", [*NAMES.split(), "adapt", "jit"])


def cubes(x, scale=1.0):
    """A sum of cubes."""
    return scale * np.sum(x**3)


@each_wrapper
def test_it_has_the_name_and_signature_of_its_function(name):
    wrapped = getattr(duals, name)(cubes)
    assert (wrapped.__name__, wrapped.__doc__) == ("cubes", "A sum of cubes.")
    assert inspect.signature(wrapped) == inspect.signature(cubes)
    assert repr(wrapped) == f"duals.{name}(cubes)"


@each_wrapper
def test_it_takes_only_a_function(name):
    with pytest.raises(duals.DualsError, match=f"{name} takes a function, not float"):
        getattr(duals, name)(1.0)


@each_wrapper
def test_its_pickle_names_nothing_private(name):
    stored = pickle.dumps(getattr(duals, name)(cubes))
    assert b"duals._" not in stored
    assert repr(pickle.loads(stored)) == f"duals.{name}(cubes)"


def test_it_binds_as_a_method():
    class Spring:
        stiffness = 3.0

        def energy(self, x):
            return self.stiffness * x**2 / 2

        force, compiled, adapted = duals.grad(energy, argnums=1), duals.jit(energy), duals.adapt(energy)

    spring = Spring()
    assert (spring.force(2.0), spring.compiled(4.0), spring.adapted(4.0)) == (6, 24, 24)
    assert Spring.force(spring, 2.0) == 6


def test_a_derivative_does_not_have_the_attributes_of_its_function():
    def event(t):
        return t

    event.terminal = True
    assert not hasattr(duals.grad(event), "terminal")


@duals.grad
def decorated(x):
    return np.sum(x**2)


@pytest.mark.parametrize(
    "transform",
    [
        decorated,
        duals.jacobian(duals.grad(np.sum), chunk=1),
        duals.derivative(np.sin, 2),
        duals.hessian_entry(np.sin, 0, 0),
    ],
    ids=repr,
)
def test_transforms_survive_pickle_and_deepcopy(transform):
    assert b"duals._" not in pickle.dumps(transform)
    for twin in (pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)):
        np.testing.assert_array_equal(twin(X), transform(X))
