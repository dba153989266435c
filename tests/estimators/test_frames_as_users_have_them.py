"""Filtered frames, other levels and plain labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import proxfit as pf

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.standard_normal((300, 4))).add_prefix("v")
X["area"] = pd.Categorical(rng.choice(list("ABCD"), 300))
y = X["v0"] + (X["area"] == "C") + rng.standard_normal(300)


def test_the_summary_shows_the_labels_0_and_1_as_they_are():
    line = str(pf.ElasticNetClassifier().fit(X, 1 * (y > 0)).summary()).split("classes")[1]
    assert line.split()[:2] == ["0,", "1"]


def test_columns_that_cannot_be_selected_do_not_shrink_the_bound():
    model = pf.ElasticNetRegressor(0.05, l1_ratio=1)
    plain = pf.stability_selection(model, X, y, n_pairs=3)
    padded = X.assign(area=X["area"].cat.add_categories(range(50)), constant=1.0, barred=y)
    model.set_params(penalty_factor={"barred": np.inf})
    found = pf.stability_selection(model, padded, y, n_pairs=3)
    assert found.false_selections == pytest.approx(plain.false_selections)


def test_the_reference_level_is_the_first_that_has_rows():
    kept = X["area"] != "A"
    model = pf.ElasticNetRegressor(0).fit(X[kept][["area"]], y[kept])
    means = y.groupby(X["area"], observed=False).mean()
    assert_allclose(model.coef_[1:], means[1:] - means["B"], atol=1e-9)


def test_an_unseen_level_is_shown_beside_the_fitted_ones():
    model = pf.ElasticNetRegressor().fit(X, y)
    with pytest.raises(ValueError, match="'[a-d]', which the fit did not have .*'A', 'B'"):
        model.predict(X.assign(area=X["area"].cat.rename_categories(str.lower)))


def test_intervals_match_whether_their_ends_are_whole_numbers_or_floats():
    age = np.arange(1, 61)
    whole, floats = (
        pd.DataFrame({"age": pd.cut(age, np.arange(0, 61, step))}) for step in (20, 20.0)
    )
    model = pf.ElasticNetRegressor(0.01, unseen="zero").fit(whole, age)
    assert np.ptp(model.predict(whole)) > 30
    assert (model.predict(floats) == model.predict(whole)).all()
