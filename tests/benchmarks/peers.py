"""Each library's fastest way from a workload to a NumPy-in, NumPy-out derivative.

One that cannot do a workload raises NotImplementedError.
"""

import types

import numpy

import duals


def autograd_(w):
    import autograd
    import autograd.numpy as np

    ops = {"derivative": autograd.elementwise_grad, "grad": autograd.grad, "hessian": autograd.hessian}
    f, x = w.build(np)
    if w.task != "jacobian":
        return ops[w.task](f)
    if numpy.size(f(x)) <= x.size:
        return autograd.jacobian(f)
    return lambda x: numpy.stack([autograd.make_jvp(f)(x)(v)[1] for v in numpy.eye(x.size)], -1)


def jax_jit(w):
    import jax

    if w.name in ("predator_prey", "pendulum"):  # XLA takes many minutes over an unrolled scalar loop
        raise NotImplementedError
    jax.config.update("jax_enable_x64", True)
    f, _ = w.build(jax.numpy)

    def pointwise(f):
        return lambda x: jax.jvp(f, (x,), (jax.numpy.ones_like(x),))[1]

    g = jax.jit(
        {"derivative": pointwise, "grad": jax.grad, "jacobian": jax.jacfwd, "hessian": jax.hessian}[w.task](f)
    )
    return lambda x: numpy.asarray(g(x))


def object_numpy():
    return types.SimpleNamespace(**{**vars(numpy), "stack": lambda items: numpy.array(items, dtype=object)})


def small_only(w):
    if w.size != "small":
        raise NotImplementedError


def casadi_(w):
    import casadi

    small_only(w)
    f, x = w.build(object_numpy())
    s = casadi.SX.sym("x", numpy.size(x))

    class Sym:  # keeps NumPy broadcasting in charge, one CasADi scalar an element
        def __init__(self, e):
            self.e = e

    def binary(name):
        return lambda a, b: (
            NotImplemented
            if isinstance(b, numpy.ndarray)
            else Sym(getattr(a.e, name)(b.e if isinstance(b, Sym) else float(b)))
        )

    for op in ("add", "sub", "mul", "truediv", "pow"):
        for side in ("", "r"):
            setattr(Sym, f"__{side}{op}__", binary(f"__{side}{op}__"))
    for op in ("exp", "log", "sqrt", "sin", "cos", "__neg__"):
        setattr(Sym, op, lambda a, op=op: Sym(getattr(a.e, op)()))
    y = f(numpy.array([Sym(s[i]) for i in range(x.size)]) if numpy.ndim(x) else Sym(s))
    y = casadi.vertcat(*[item.e for item in numpy.ravel(y)])
    d = casadi.hessian(y, s)[0] if w.task == "hessian" else casadi.jacobian(y, s)
    fn = casadi.Function("d", [s], [casadi.densify(d.T)], {"cse": True})
    buffer, run = fn.buffer()  # CasADi's lowest-overhead way to be called from Python
    arg, out = numpy.zeros(numpy.size(x)), numpy.zeros(d.shape)
    buffer.set_arg(0, memoryview(arg))
    buffer.set_res(0, memoryview(out))

    def call(x, _keep=(buffer, fn)):
        arg[:] = x
        run()
        return out.copy()

    return call


def num_dual_(w):
    import num_dual

    small_only(w)
    f, _ = w.build(object_numpy())
    return {
        "derivative": lambda x: num_dual.first_derivative(f, x)[1],
        "grad": lambda x: num_dual.gradient(lambda v: f(numpy.array(v)), list(x))[1],
        "jacobian": lambda x: num_dual.jacobian(lambda v: list(f(numpy.array(v))), list(x))[1],
        "hessian": lambda x: num_dual.hessian(lambda v: f(numpy.array(v)), list(x))[2],
    }[w.task]


def fastdual_(w):
    import fastdual

    small_only(w)
    f, _ = w.build(object_numpy())

    def first(x):
        seed = fastdual.Dual(x)
        return fastdual.der(f(seed), seed)

    def jacobian(x):
        seed = fastdual.DualArray(x)
        return fastdual.jac(numpy.atleast_1d(f(seed)), seed)

    hessian = fastdual.autohess(lambda *v: f(numpy.array(v)))
    return {"derivative": first, "grad": jacobian, "jacobian": jacobian, "hessian": lambda x: hessian(*x)[1]}[
        w.task
    ]


def duals_plain(w):
    return getattr(duals, w.task)(w.build(numpy)[0])


def duals_compiled(w):
    return duals.jit(duals_plain(w))
