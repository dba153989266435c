import numpy as np
import pytest
import scipy.sparse as sp

import proxfit as pf
from proxfit.losses import LOSSES
from proxfit.studies import ill_conditioned, sparse, tall
from proxfit.studies.generators import GENERATORS


@pytest.mark.parametrize("make", GENERATORS.values())
def test_a_seed_fixes_the_problem(make):
    first, again, other = (make(40, 30, seed=seed) for seed in (1, 1, 2))
    assert (first.X != again.X).sum() == 0 and (first.y == again.y).all()
    assert (first.X != other.X).sum() > 0


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("make", GENERATORS.values())
def test_fraction_is_of_the_alpha_that_zeroes_everything(make, loss):
    assert not pf.solve(make(60, 20, loss=loss, fraction=1.01)).coef.any()
    assert pf.solve(make(60, 20, loss=loss, fraction=0.9)).coef.any()


def test_each_design_is_what_it_says():
    assert np.linalg.cond(ill_conditioned(condition=1e5).X) == pytest.approx(1e5)
    assert np.corrcoef(tall().X.T)[3, 5] == pytest.approx(0.81, abs=0.02)
    X = sparse(per_row=10).X
    assert sp.issparse(X) and 9 * X.shape[0] < X.nnz <= 10 * X.shape[0]


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_object_gives_the_same_data_as_its_name(name):
    assert (tall(40, 5, loss=type(LOSSES[name])()).y == tall(40, 5, loss=name).y).all()
