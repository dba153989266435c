import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from proxfit import pruning
from tests.pruning.cases import LOSSES, objective, predictions, three_classes


@pytest.mark.parametrize("name", LOSSES)
def test_losses_match_their_formulas_and_finite_differences(name):
    P, y = predictions()
    z = 3 * P[:, 0] - 0.5
    loss, derivative = pruning.loss_and_deriv(name, z, y)
    assert loss.sum(axis=1).mean() == pytest.approx(objective(name, z[:, None], y, 0, [0], [1]))
    for c, h in enumerate(1e-6 * np.eye(3)):
        up, down = (pruning.loss_and_deriv(name, z + s * h, y)[0].sum(axis=1) for s in (1, -1))
        assert_allclose(derivative[:, c], (up - down) / 2e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ((None, False, 1, 0.5), [0.5, -2, 0.1, 0.8]),
        ((None, True, 1, 0.5), [0.35, 0, 0, 0.65]),
        (("hard-L0", False, 2, 0.5), [0, -2, 0, 0.8]),  # by size, not by signed value
        (("hard-L0", False, 0, 0.5), [0.5, -2, 0.1, 0.8]),
        (("hard-L0", True, 1.0, 0.5), [0, 0, 0, 1]),
        (("L0", False, 0.36, 0.5), [0, -2, 0, 0.8]),
        (("L1", False, 0.4, 0.5), [0.3, -1.8, 0, 0.6]),
        (("L1", True, 0.4, 0.5), [0.35, 0, 0, 0.65]),
        (("L1", True, 100, 0.5), [0, 0, 0, 1]),
    ],
)
def test_prox(settings, expected):
    assert_allclose(pruning.prox([0.5, -2, 0.1, 0.8], *settings), expected, atol=1e-15)


def test_to_prob_simplex():
    assert_allclose(pruning.to_prob_simplex([1, 1.5, -4]), [0.25, 0.75, 0])
    assert len(pruning.to_prob_simplex([])) == 0


@pytest.mark.parametrize("shuffle", [False, True, np.random.default_rng(0)])
def test_mini_batches_cover_every_row_once(shuffle):
    inputs, targets = np.arange(100).reshape(50, 2), np.arange(50)
    batches = list(pruning.create_mini_batches(inputs, targets, 20, shuffle))
    assert [len(y) for _, y in batches] == [20, 20, 10]
    X, y = (np.concatenate(part) for part in zip(*batches, strict=True))
    assert_array_equal(X, inputs[y])
    assert_array_equal(np.sort(y), targets)
    assert (y == targets).all() == (shuffle is False)


def test_tree_regularizers_count_nodes_and_depths():
    X, y = three_classes()
    tree = DecisionTreeClassifier(max_leaf_nodes=20).fit(X, y)
    assert pruning.node_regularizer(tree) == 39
    depths = np.asarray(tree.decision_path(X).sum(axis=1)) - 1
    assert pruning.avg_path_len_regularizer(tree) == pytest.approx(depths.mean())
    forest = RandomForestClassifier(1, random_state=0).fit(X, y)
    seen = np.unique(forest.estimators_samples_[0])
    depths = forest.estimators_[0].decision_path(X[seen]).sum(axis=1) - 1
    assert pruning.avg_path_len_regularizer(forest.estimators_[0]) == pytest.approx(depths.mean())
    with pytest.raises(ValueError, match="GaussianNB is not a tree"):
        pruning.node_regularizer(GaussianNB().fit(X, y))
