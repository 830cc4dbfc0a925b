import numpy as np
from scipy import stats

from tests.scipy.calls import Case

REAL, UNIT, COUNTS = np.array([-0.4, 0.25, 1.7]), np.array([0.08, 0.46, 0.93]), np.array([0, 3, 4])
POSITIVE = np.array([0.35, 1.4, 3.6])
SAMPLE = [0.7, 1.9, 1.2, 3.4, 0.4, 2.6]
OTHER = np.array([1.1, 0.3, 2.2, 2.9, 1.4, 0.8])
POINTS = np.array([[0.1, 0.2], [1.3, -0.4], [0.2, 1.1]])
PRIOR, DENSITY = stats.gamma(2.5, scale=0.8), stats.gaussian_kde(OTHER)


def join(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def spread(p):
    return np.array([[p[0], p[2]], [p[2], p[1]]])


def continuous(name, *shapes):
    """The density, both tails and the quantile, by the argument, the shapes, `loc` and `scale`."""
    family = getattr(stats, name)
    x = family.ppf([0.2, 0.7], *shapes) * 1.2 + 0.1

    def f(p):
        at, rest = x * p[0], (*p[1:-2], p[-2], p[-1])
        tails = family.cdf(at, *rest), family.logsf(at, *rest)
        return join(family.logpdf(at, *rest), *tails, family.ppf(0.3 * p[0], *rest))

    return Case(f, [1.0, *shapes, 0.1, 1.2], tolerance=1e-6)


def discrete(name, x, *fixed):
    family = getattr(stats, name)
    return lambda p: join(*(getattr(family, m)(COUNTS + 1, *fixed, *p) for m in ("pmf", "logpmf", "cdf"))), x


def likelihood(logpdf, x):
    return Case(lambda p: logpdf(p).sum(), x, is_native=True)


def describing(name, **options):
    return lambda x: join(getattr(stats, name)(x, **options)), SAMPLE


def comparing(name, **options):
    return lambda x: join(*getattr(stats, name)(x, OTHER, **options)[:2]), SAMPLE


SHAPES = {
    **dict.fromkeys(
        ("norm", "expon", "uniform", "cauchy", "laplace", "logistic", "gumbel_r", "halfnorm"), ()
    ),
    **{
        "gamma": (2.3,),
        "chi2": (3.5,),
        "t": (4.5,),
        "lognorm": (0.7,),
        "weibull_min": (1.6,),
        "pareto": (2.4,),
    },
    **{
        "invgamma": (3.1,),
        "invgauss": (0.8,),
        "genextreme": (-0.15,),
        "genpareto": (0.2,),
        "skewnorm": (2.0,),
    },
    **{"rice": (1.3,), "nakagami": (1.4,), "gennorm": (1.6,), "beta": (2.2, 3.4), "f": (3.5, 8.0)},
    **{"truncnorm": (-0.8, 1.7), "triang": (0.4,)},
}
DESCRIPTIVE = (
    "zscore",
    "skew",
    "kurtosis",
    "gmean",
    "hmean",
    "sem",
    "variation",
    "iqr",
    "entropy",
    "circmean",
)
NORMAL, STUDENT = stats.multivariate_normal, stats.multivariate_t

WORKS = {
    **{name: continuous(name, *shapes) for name, shapes in SHAPES.items()},
    "vonmises": (lambda p: join(stats.vonmises.logpdf(REAL, *p), stats.vonmises.cdf(REAL, *p)), [1.8, 0.3]),
    "gamma: likelihood": likelihood(lambda p: stats.gamma.logpdf(POSITIVE, p[0], scale=p[1]), [2.3, 0.8]),
    "t: likelihood": likelihood(lambda p: stats.t.logpdf(REAL, *p), [4.5, 0.2, 1.1]),
    "gamma: frozen outside": (PRIOR.logpdf, [0.6, 2.4]),
    "gamma: moments": (lambda p: join(*stats.gamma(p[0], scale=p[1]).stats("mvsk")), [2.3, 0.8]),
    "gamma: fit": Case(lambda x: join(stats.gamma.fit(x, floc=0)), SAMPLE, tolerance=1e-6),
    "expon: outside its support": (lambda p: stats.expon.pdf(REAL, *p), [0.1, 1.3]),
    "norm: entropy": (lambda p: stats.norm.ppf(UNIT, *p) * stats.norm(*p).entropy(), [0.3, 1.2]),
    "poisson": discrete("poisson", [2.6]),
    "binom": discrete("binom", [0.4], 9),
    "nbinom": discrete("nbinom", [2.5, 0.4]),
    "geom": discrete("geom", [0.3]),
    "betabinom": (lambda p: stats.betabinom.logpmf(COUNTS, 7, *p), [1.5, 2.2]),
    "multivariate_normal": likelihood(
        lambda p: NORMAL.logpdf(POINTS, p[:2], spread(p[2:])), [1, 0.8, 0.9, 1.2, 0.3]
    ),
    "multivariate_normal: equal variances": (lambda p: NORMAL(cov=spread(p)).pdf(POINTS), [1.0, 1.0, 0.0]),
    "multivariate_normal: cdf": (
        lambda p: NORMAL.cdf(POINTS, p[:2], spread(p[2:])),
        [0.1, 0.8, 0.9, 1.2, 0.3],
    ),
    "multivariate_t": (
        lambda p: STUDENT.logpdf(POINTS, p[:2], spread(p[2:]), p[5]),
        [1, 2, 0.9, 1.2, 0.3, 4],
    ),
    "matrix_normal": (
        lambda p: stats.matrix_normal.logpdf(POINTS, colcov=spread(p), rowcov=np.eye(3)),
        [1, 2, 0.3],
    ),
    "dirichlet": (lambda a: stats.dirichlet.logpdf([0.2, 0.5, 0.3], a), [1.5, 2.8, 2.1]),
    "multinomial": (lambda p: stats.multinomial.logpmf(COUNTS, 7, p / p.sum()), [1.5, 2.8, 2.1]),
    "wishart": (lambda p: stats.wishart.logpdf(spread([2, 1, 0.4]), p[3], spread(p)), [1, 0.8, 0.3, 5]),
    "invwishart": (lambda p: stats.invwishart.logpdf(spread([2, 1, 0.4]), p[3], spread(p)), [1, 0.8, 0.3, 5]),
    "gaussian_kde": (lambda x: join(DENSITY(x), DENSITY.logpdf(x)), [0.9, 2.2]),
    "gaussian_kde: by its data": (
        lambda x: stats.gaussian_kde(x.reshape(2, 3), x[0]).logpdf(POINTS.T),
        SAMPLE,
    ),
    **{name: describing(name) for name in DESCRIPTIVE},
    "moment": describing("moment", order=3),
    "trim_mean": describing("trim_mean", proportiontocut=0.2),
    "median_abs_deviation": describing("median_abs_deviation"),
    "boxcox": (lambda x: stats.boxcox(x, x[0]), SAMPLE),
    **{name: comparing(name) for name in ("pearsonr", "linregress", "ttest_ind", "f_oneway")},
}
REFUSED = {
    "kstest": (lambda x: stats.kstest(x, "norm").statistic, SAMPLE),
    "geninvgauss": (lambda p: stats.geninvgauss.pdf(POSITIVE, *p), [2.3, 1.5]),
    "multivariate_normal.cdf: in more than two variables": (lambda x: NORMAL.cdf(x, np.zeros(3)), [1, 2, 3]),
    "zipfian": Case(lambda p: stats.zipfian.pmf(3, p[0], 10), [1.5], since="1.17"),
    "tukeylambda": (lambda p: stats.tukeylambda.cdf(0.3, p[0]), [0.4]),
    "gamma.rvs": (lambda p: stats.gamma.rvs(p[0], random_state=0), [2.3]),
}
