import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import proxfit as pf
from proxfit import plots
from proxfit.penalties import ElasticNet
from tests.estimators.data import make


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()  # text that is taken for a formula fails only here


def labelled(ax):
    return {line.get_label(): line for line in ax.lines}


def test_coefficients_are_labelled_by_name_without_overlap(ax):
    X, y = make()
    names = [r"$\frac$", "_b", "c", "d", "e", "f"]
    path = pf.path(pd.DataFrame(X, columns=names), y, alphas=8)
    assert plots.coefficients(path, ax) is ax
    assert sorted(text.get_text() for text in ax.texts) == names
    assert np.diff(sorted(text.xyann[1] for text in ax.texts)).min() > 0.04
    for j, name in enumerate(names):
        assert_array_equal(labelled(ax)[name].get_data(), [path.alphas, path.coefs[:, j]])


def test_only_the_largest_are_labelled(ax):
    X, y = make(p=200)
    plots.coefficients(pf.path(X, y, alphas=5), ax, labels=2, scale=X.std(axis=0))
    assert {text.get_text() for text in ax.texts} == {"x0", "x1"} and len(ax.lines) == 4


def test_the_names_of_a_cv_model_are_those_of_its_chosen_columns(ax):
    X, y = make(p=30)
    X[:, 2:] /= 20  # their coefficients are the largest at the end of the path
    model = pf.ElasticNetRegressorCV(40, 1.0, rule="1se").fit(X, y)
    assert np.flatnonzero(model.coef_).tolist() == [0, 1]
    assert {text.get_text() for text in plots.coefficients(model, ax).texts} == {"x0", "x1"}


def test_a_scale_follows_the_column_names(ax):
    X, y = make()
    X = pd.DataFrame(X, columns=list("abcdef"))
    path = pf.path(X, y, alphas=4)
    line = labelled(plots.coefficients(path, ax, scale=X.std()[::-1]))["a"]
    assert_allclose(line.get_ydata(), path.coefs[:, 0] * X["a"].std())


def test_multinomial_paths(ax):
    path = pf.path(*make("multinomial"), "multinomial", alphas=4)
    norms = labelled(plots.coefficients(path))["x0"].get_ydata()
    assert_allclose(norms, np.sqrt((path.coefs[:, :, 0] ** 2).sum(axis=1)))
    one = labelled(plots.coefficients(path, ax, of_class=2))["x0"].get_ydata()
    assert_array_equal(one, path.coefs[:, 2, 0])


@pytest.mark.parametrize("alphas", [[1e3], [0], [1, 0], [0.1]])
def test_odd_grids(ax, alphas):
    low, high = sorted(plots.coefficients(pf.path(*make(), alphas=alphas), ax).get_xlim())
    assert low <= min(alphas) and max(alphas) <= high


@pytest.mark.parametrize(("scoring", "sign"), [("deviance", -1), ("r2", 1)])
def test_the_curve_has_error_bars_and_both_choices(ax, scoring, sign):
    model = pf.ElasticNetRegressorCV(8, [0.5, 1], scoring=scoring).fit(*make())
    assert plots.cross_validation(model, ax) is ax
    table = pd.DataFrame(model.cv_results_).query(f"param_l1_ratio == {model.l1_ratio_}")
    points, _, (bars,) = ax.containers[0]
    assert_allclose(points.get_ydata().astype(float), sign * table.mean_test_score)
    assert_allclose([np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()], table.sem_test_score)
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == [model.alpha_best_, model.alpha_1se_]


def test_convergence(ax):
    X, y = make()
    result = pf.solve(pf.Problem(X, y, penalty=ElasticNet()), "prox_grad")
    model = pf.ElasticNetRegressor().fit(X, y)
    assert plots.convergence({r"$\frac$": result, "model": model}, ax) is ax
    assert_array_equal(ax.lines[0].get_xydata(), result.history[["passes", "gap"]])
    free = pf.solve(pf.Problem(X, y), "prox_grad")
    assert plots.convergence(free, x="iteration").get_ylabel() == "objective"


def test_wrong_arguments_and_a_missing_library_are_explained(monkeypatch):
    model = pf.ElasticNetRegressor().fit(*make())
    for plot, given in (
        (plots.coefficients, model),
        (plots.cross_validation, model),
        (plots.cross_validation, 3),
        (plots.convergence, 3),
    ):
        with pytest.raises(TypeError, match="must be"):
            plot(given)
    for plot in (plots.coefficients, plots.cross_validation):
        with pytest.raises(NotFittedError):
            plot(pf.ElasticNetRegressorCV())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install"):
        plots.convergence(model)
