import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import duals
from duals import nn

X = np.linspace(-1, 1, 25)[:, None]
Y = 2 * X[:, 0] + 1


def line():
    return nn.Network.random([1, 1], ["identity"])


def after_two_steps(optimizer):
    params = [{"bias": np.array(1.0)}]
    for slope in (2.0, -1.0):
        params = optimizer.step(params, [{"bias": np.array(slope)}])
    return params[0]["bias"]


def test_the_optimisers_follow_their_formulas():
    assert after_two_steps(nn.SGD(0.1, momentum=0.75)) == pytest.approx(1 - 0.2 - 0.05)
    second = ((0.09 * 2 - 0.1) / 0.19) / ((0.000999 * 4 + 0.001) / 0.001999) ** 0.5
    assert after_two_steps(nn.Adam(0.1)) == pytest.approx(1 - 0.1 - 0.1 * second)


def test_optimisers_pickled_by_the_first_release_resume():
    """Never write this file again. Each has made the first of the two steps, from 1."""
    stored = pickle.loads((Path(__file__).parent / "fixtures" / "optimisers_1.pickle").read_bytes())
    for name, reached, fresh in [("SGD", 0.8, nn.SGD(0.1, momentum=0.75)), ("Adam", 0.9, nn.Adam(0.1))]:
        params = stored[name].step([{"bias": np.array(reached)}], [{"bias": np.array(-1.0)}])
        assert params[0]["bias"] == pytest.approx(after_two_steps(fresh))


@pytest.mark.parametrize("optimizer", [nn.SGD, nn.Adam])
def test_training_fits_a_line(optimizer):
    network = line()
    history = nn.train(network, X, Y, optimizer=optimizer(0.1), epochs=60, batch_size=8)
    assert history.shape == (60,)
    assert network([2.0]) == pytest.approx(5, abs=0.01)


def test_the_history_weighs_every_example_equally():
    history = nn.train(line(), X, Y, optimizer=nn.SGD(0), epochs=1, batch_size=8)
    assert history[0] == pytest.approx(np.mean((line()(X)[:, 0] - Y) ** 2))


def test_lists_and_pandas_train_as_arrays_do():
    expected = nn.train(line(), X, Y, batch_size=8)
    for x, y in [(X.tolist(), Y.tolist()), (pd.DataFrame(X), pd.Series(Y, index=range(25, 0, -1)))]:
        assert nn.train(line(), x, y, batch_size=8).tolist() == expected.tolist()


def test_divergence_stops_training_and_keeps_the_last_good_parameters():
    network = line()
    with pytest.raises(FloatingPointError, match="last good parameters") as caught:
        nn.train(network, X, Y, optimizer=nn.SGD(1e6), epochs=100)
    assert isinstance(caught.value, duals.DualsError)
    assert nn.squared_loss(network(X), Y) == pytest.approx(caught.value.history[-1])


def test_a_nan_in_the_very_last_step_is_caught():
    network = line()
    with pytest.raises(FloatingPointError, match="loss is nan"):
        nn.train(network, X, Y, loss=lambda out, y: np.sum(np.log(out + 9)), optimizer=nn.SGD(99), epochs=1)
    assert np.array_equal(network(X), line()(X))


def test_the_progress_bar(capsys):
    nn.train(line(), X, Y, epochs=3, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda: nn.train(line(), X, Y[1:]), "as many rows"),
        (lambda: nn.train(line(), X[:0], Y[:0]), "a row for each example"),
        (lambda: nn.train(line(), X, np.where(Y == 1, np.nan, Y)), "Row 12 of y"),
        (lambda: nn.train(line(), X, ["cat"] * 25), "real numbers"),
        (lambda: nn.train(line(), X, Y, batch_size=0), "positive ints"),
        (lambda: nn.SGD(-1), "learning_rate"),
        (lambda: nn.Adam(beta2=1), "beta2"),
    ],
)
def test_bad_input_is_explained(step, message):
    with pytest.raises(duals.DualsError, match=message):
        step()


def test_an_optimiser_refuses_a_second_network():
    optimizer = nn.Adam()
    nn.train(line(), X, Y, optimizer=optimizer, epochs=1)
    with pytest.raises(duals.DualsError, match="another network"):
        nn.train(nn.Network.random([1, 2, 1], ["tanh"] * 2), X, Y, optimizer=optimizer)
