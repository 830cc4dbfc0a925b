"""Packages that are built on SciPy, as their users call them. No code of ours is written for any."""

import functools

import numpy as np
import pytest

import duals
from tests.witness import MODES, differences

pytestmark = pytest.mark.heavy

random = np.random.default_rng(0)
DATA = random.normal(size=(12, 2))
Y = DATA @ [1.0, -0.5] + 0.3 * random.normal(size=12)
X = np.array([0.4, 0.9, 1.3, 0.7])


def targets(x):
    return Y + np.resize(x, 12) ** 2


@functools.cache
def sklearn_calls():
    from sklearn import decomposition, linear_model, metrics, model_selection, pipeline, preprocessing

    steps = preprocessing.StandardScaler(), preprocessing.PolynomialFeatures(), linear_model.Ridge()
    fitted = pipeline.make_pipeline(*steps).fit(DATA, Y)
    return {
        "metric": lambda x: metrics.r2_score(Y, targets(x)),
        "pipeline": lambda x: fitted.predict(x.reshape(2, 2)),
        "fit": lambda x: decomposition.PCA(1).fit(np.c_[DATA, targets(x)]).explained_variance_,
        "joblib": lambda x: model_selection.cross_val_score(linear_model.Ridge(x[0]), DATA, Y, cv=2),
    }


@functools.cache
def statsmodels_calls():
    import statsmodels.api as sm

    model = sm.Logit((Y > 0).astype(float), DATA)
    return {
        "loglike": lambda x: model.loglike(x[:2]),
        "fit": lambda x: sm.OLS(targets(x), DATA).fit().bse,
        "acf": lambda x: sm.tsa.acf(targets(x), nlags=2),
    }


@functools.cache
def astropy_calls():
    from astropy import constants, cosmology, units
    from astropy.modeling import models

    universe = cosmology.FlatLambdaCDM(70, 0.3)
    return {
        "model": lambda x: models.Lorentz1D(*x[:3])(Y),
        "units": lambda x: np.hypot(x * units.m, 30 * units.cm).sum().to_value(units.mm),
        "constants": lambda x: (x[0] * units.M_sun * constants.G / constants.c**2).to(units.km),
        "cosmology": lambda x: universe.distmod(x).value,
    }


CALLS = [
    *((sklearn_calls, name) for name in ("metric", "pipeline", "fit", "joblib")),
    *((statsmodels_calls, name) for name in ("loglike", "fit", "acf")),
    *((astropy_calls, name) for name in ("model", "units", "constants", "cosmology")),
]


@pytest.mark.parametrize(("calls", "name"), CALLS)
def test_like_differences(calls, name):
    f = calls()[name]
    expected = differences(lambda x: np.asarray(f(x)), X)
    for mode in MODES:
        np.testing.assert_allclose(duals.jacobian(f, mode=mode)(X), expected, rtol=1e-6, atol=1e-7)


def test_a_fit_in_compiled_code_is_refused():
    from sklearn import cluster, linear_model

    for f in (
        lambda x: linear_model.Lasso(x[0] / 10).fit(DATA, Y).coef_,
        lambda x: cluster.KMeans(2, random_state=0).fit(np.c_[DATA, targets(x)]).cluster_centers_,
    ):
        with pytest.raises(duals.DerivativeLostError, match="compiled code"):
            duals.jacobian(f)(X)


def test_a_model_keeps_none_of_our_numbers():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    models = {"gp": GaussianProcessRegressor(kernels.RBF() + kernels.WhiteKernel(), optimizer=None)}
    models["gp"].fit(DATA, Y)

    def f(theta):
        return models["gp"].log_marginal_likelihood(theta, clone_kernel=False)

    for theta in (X[:2], X[2:]):
        slope = duals.grad(f)(theta)
        np.testing.assert_allclose(models["gp"].kernel_.theta, theta)
        np.testing.assert_allclose(slope, models["gp"].log_marginal_likelihood(theta, eval_gradient=True)[1])
