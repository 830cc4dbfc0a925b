"""Programs from statistics, finance and the life sciences, each a function of three parameters near 1."""

import math

import numpy as np
from scipy.linalg import cho_factor, cho_solve, expm
from scipy.special import expit, gammaln, logsumexp
from scipy.stats import norm

T = np.array([0.2, 0.7, 1.1, 1.9, 2.6])
Y = np.array([0.4, -0.3, 0.9, 1.4, -0.6])


def black_scholes(p):
    S, sigma, tau = p[0], 0.3 * p[1], p[2]
    d1 = (math.log(S / 1.05) + (0.03 + sigma**2 / 2) * tau) / (sigma * math.sqrt(tau))
    return S * norm.cdf(d1) - 1.05 * math.exp(-0.03 * tau) * norm.cdf(d1 - sigma * math.sqrt(tau))


def bond_price(p):
    x = T / p[2]
    rates = 0.04 * p[0] - 0.02 * p[1] * -np.expm1(-x) / x
    return np.dot([5, 5, 5, 5, 105], np.exp(-rates * T))


def garch(p):
    variance = np.empty(len(Y))
    variance[0] = np.var(Y)
    for t in range(1, len(Y)):
        variance[t] = 0.1 * p[0] + 0.2 * p[1] * Y[t - 1] ** 2 + 0.6 * p[2] * variance[t - 1]
    return -norm.logpdf(Y, scale=np.sqrt(variance)).sum()


def sharpe_ratio(w):
    returns = np.column_stack([Y, T, Y * T]) @ (w / w.sum())
    return returns.mean() / returns.std(ddof=1)


def gaussian_process(p):
    K = p[0] * np.exp(-0.5 * np.subtract.outer(T, T) ** 2 / p[1] ** 2)
    K[np.diag_indices_from(K)] += 0.2 * p[2]
    factor = cho_factor(K, lower=True)
    return 0.5 * Y.dot(cho_solve(factor, Y)) + np.log(np.diag(factor[0])).sum()


def kalman_filter(p):
    F, H = np.array([[1, p[0]], [0, 1]]), np.array([1.0, 0.0])
    x, P, loss = np.zeros(2), np.eye(2), 0.0
    for y in Y:
        x, P = F @ x, F @ P @ F.T + np.diag([0.1, p[1]])
        S = float(H @ P @ H + p[2])
        gain, error = P @ H / S, y - H @ x
        x, P = x + gain * error, P - np.outer(gain, gain) * S
        loss += math.log(S) + error**2 / S
    return loss


def hidden_markov(p):
    stay = expit(p[0])
    transitions = np.log(np.array([[stay, 1 - stay], [0.3, 0.7]], dtype=float))
    alpha = np.log(np.full(2, 0.5))
    for y in Y:
        alpha = logsumexp(alpha[:, None] + transitions, axis=0) + norm.logpdf(y, [0, p[1]], p[2])
    return logsumexp(alpha)


def negative_binomial(p):
    counts, mean = np.array([0, 2, 1, 5, 9]), np.exp(p[0] * T - p[1])
    r = p[2]
    return np.sum(gammaln(counts + r) - gammaln(r) + r * np.log(r) - (r + counts) * np.log(r + mean))


def cox_regression(beta):
    risk = np.column_stack([Y, np.sin(T), T / 3]) @ beta
    return np.sum(risk - np.log(np.cumsum(np.exp(risk)[::-1])[::-1]))


def epidemic(p):
    def sir(y):
        S, sick, _ = y
        return np.array([-2 * p[0] * S * sick, 2 * p[0] * S * sick - p[1] * sick, p[1] * sick])

    y = np.array([1 - 0.1 * p[2], 0.1 * p[2], 0])
    for _ in range(4):
        y = y + 0.5 * sir(y + 0.25 * sir(y))
    return y


def pharmacokinetics(p):
    rates = np.zeros((2, 2))
    rates[0, 0], rates[1, 0], rates[1, 1] = -2 * p[0], 2 * p[0], -0.3 * p[1]
    return [expm(rates * t)[1, 0] / p[2] for t in T[:2]]


def hodgkin_huxley_gate(p):
    V, n, trace = -40.0 * p[0], 0.3, []
    for _ in range(5):
        alpha, beta = 0.01 * (V + 60) / (1 - math.exp(-(V + 60) / 10)), 0.125 * math.exp(-(V + 65) / 80)
        n += 0.2 * (alpha * (1 - n) - beta * n)
        V += 0.2 * (10 * p[1] - 36 * p[2] * n**4 * (V + 77))
        trace.append(V)
    return np.mean(trace)


def leslie_growth(p):
    L = np.vstack([p, [0.6, 0, 0], [0, 0.4, 0]])
    return np.log(np.linalg.matrix_power(L, 6).sum())


def ces_utility(p):
    goods = np.array([p[0], 2 * p[1], 1.5])
    rho = 0.5 * p[2]
    return sum(share * good**rho for share, good in zip((0.2, 0.3, 0.5), goods, strict=True)) ** (1 / rho)


def weibull_life(p):
    shape, scale = 2 * p[0], p[1]
    return scale * math.gamma(1 + 1 / shape) * math.exp(-math.pow(p[2] / scale, shape))


PLAIN = [bond_price, sharpe_ratio, negative_binomial, cox_regression, epidemic, leslie_growth, ces_utility]
ADAPTED = [black_scholes, garch, gaussian_process, kalman_filter, hidden_markov, pharmacokinetics]
ADAPTED += [hodgkin_huxley_gate, weibull_life]
