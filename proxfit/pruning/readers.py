"""Each library's trees, read into the array form. XGBoost and LightGBM are never imported."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble as sk
from sklearn.base import is_classifier

from proxfit.arrays import Floats
from proxfit.losses import Binomial, Gamma, Loss, Poisson, Squared, Tweedie
from proxfit.pruning.members import Members
from proxfit.pruning.trees import Nodes, Singles, Trees, prepare

#: The share of rows that may differ from the library's answer. Those that compare in double
#: precision can send a row the other way when it is within rounding of a threshold.
STRAYS = 0.02

#: For each library's name of an objective: its link, and its loss if the engine has that.
OBJECTIVES: dict[str, tuple[str, Loss | None]] = {
    name: (link, loss)
    for link, loss, names in [
        ("logit", Binomial(), "log_loss exponential binary multiclass"),
        ("logit", Binomial(), "binary:logistic multi:softprob multi:softmax"),
        ("log", Poisson(), "poisson count:poisson"),
        ("log", Gamma(), "gamma reg:gamma"),
        ("log", Tweedie(), "tweedie reg:tweedie"),
        ("identity", Squared(), "squared_error reg:squarederror regression"),
        ("identity", None, "absolute_error huber quantile regression_l1 fair mape"),
        ("identity", None, "reg:absoluteerror reg:pseudohubererror reg:quantileerror"),
    ]
    for name in names.split()
}


class Reading(NamedTuple):
    """What a reader finds in a boosted model."""

    trees: list[Nodes]
    #: The output that each tree adds to.
    output: Any
    objective: Any
    #: The library's own scores for some X, before the link.
    margin: Callable[[Any], Any]
    #: What those must be multiplied by to be log-odds.
    scale: float = 1.0
    absent: float = 0.0


def is_boosted(model: Any) -> bool:
    """Whether this is a gradient-boosted model with scikit-learn's interface."""
    return _reader(model) is not None


def read_boosted(model: Any, X: Any) -> tuple[Trees, Loss | None]:
    """A fitted model's trees, checked against its own scores for X, and its loss."""
    reader = _reader(model)
    assert reader is not None
    found = reader(model)
    if not isinstance(found.objective, str) or found.objective not in OBJECTIVES:
        raise _refusal(model, f"the objective {found.objective!r}")
    link, loss = OBJECTIVES[found.objective]
    if isinstance(loss, Tweedie):
        power = float(model.get_params().get("tweedie_variance_power", loss.power))
        loss = Tweedie(power) if power > 1 else Poisson()
    if (link == "logit") != is_classifier(model):
        raise _refusal(model, f"the objective {found.objective!r}")
    seen = prepare(X)
    theirs = found.scale * np.reshape(found.margin(X), (seen.shape[0], -1)).astype(np.float64)
    if link != "logit" and theirs.shape[1] > 1:
        raise _refusal(model, "several outputs")
    trees = Trees.of(found.trees, found.output, theirs.shape[1], link)
    trees = replace(trees, value=found.scale * trees.value, absent=found.absent)
    # The libraries store the bias in many ways, but it is what their scores have beyond the trees.
    rest = theirs - trees.scores(seen)
    bias = np.median(rest, axis=0)
    slack = 1e-4 * np.abs(trees.value).max() + 1e-5 * np.abs(theirs).max()
    if (share := np.mean((np.abs(rest - bias) > slack).any(axis=1))) > STRAYS:
        raise ValueError(
            f"the trees of the {type(model).__name__} do not give its own scores on {share:.0%} of "
            "the rows. They are compared in single precision, so subtract the offset from any "
            "column that needs more than 7 digits, such as a timestamp."
        )
    trees = replace(trees, bias=bias)
    if link == "logit" and len(bias) == 2:  # a softmax over two classes depends on one difference
        signed = trees.value * (2 * trees.output[trees.tree, None] - 1)
        trees = replace(trees, value=signed, output=0 * trees.output, bias=np.diff(bias))
    return trees, loss


def read_members(members: Members, weights: Floats) -> Trees:
    """The weighted sum of scikit-learn's decision trees."""
    parts = []
    layout = zip(members.estimators, members.features, members.columns, weights, strict=True)
    for member, features, columns, weight in layout:
        nodes = _decision_tree(member.tree_)
        value = np.zeros((len(nodes.left), members.outputs))
        value[:, slice(1) if columns is None else columns] = weight * nodes.value
        feature = nodes.feature if features is None else features[nodes.feature.clip(0)]
        value = np.diff(value) if members.outputs == 2 else value
        parts.append(nodes._replace(feature=feature, value=value))
    return Trees.of(parts, 0, value.shape[1], "vote" if members.classifies else "identity")


def is_monotone(model: Any) -> bool:
    """Whether a model was told to rise or fall with some column."""
    settings = model.get_params(deep=False)
    names = "monotonic_cst", "monotone_constraints", "monotone_constraint", "mc"
    for given in (settings.get(name) for name in names):
        signs = list(given.values()) if isinstance(given, dict) else given
        if "1" in signs if isinstance(signs, str) else signs is not None and np.any(signs):
            return True
    return False


def _reader(model: Any) -> Callable[[Any], Reading] | None:
    if isinstance(model, sk.GradientBoostingClassifier | sk.GradientBoostingRegressor):
        return _gradient_boosting
    if isinstance(model, sk.HistGradientBoostingClassifier | sk.HistGradientBoostingRegressor):
        return _histogram_boosting
    bases = {base.__name__ for base in type(model).__mro__}
    return _xgboost if "XGBModel" in bases else _lightgbm if "LGBMModel" in bases else None


def _refusal(model: Any, what: str, advice: str = "") -> ValueError:
    return ValueError(f"cannot prune a {type(model).__name__} with {what}. {advice}".strip())


def _categorical(model: Any) -> ValueError:
    return _refusal(model, "categorical splits", "Encode those columns as numbers or one-hot.")


def _below(threshold: Any) -> Singles:
    return np.nextafter(np.asarray(threshold, np.float32), np.float32(-np.inf))


def _decision_tree(tree: Any) -> Nodes:
    # These compare a single-precision x with a threshold in double precision.
    near = tree.threshold.astype(np.float32)
    return Nodes(
        tree.children_left,
        tree.children_right,
        tree.feature,
        np.where(near > tree.threshold, _below(near), near),
        tree.missing_go_to_left,
        tree.value[:, 0],
        tree.weighted_n_node_samples,
    )


def _margin(model: Any) -> Callable[[Any], Any]:
    if is_classifier(model):
        return model.decision_function
    return lambda X: (np.log if model.loss in ("poisson", "gamma") else np.array)(model.predict(X))


def _gradient_boosting(model: Any) -> Reading:
    if model.init not in (None, "zero"):
        raise _refusal(model, "an init estimator")
    trees = [_decision_tree(member.tree_) for member in model.estimators_.flat]
    trees = [tree._replace(value=model.learning_rate * tree.value) for tree in trees]
    output = np.arange(len(trees)) % model.estimators_.shape[1]
    return Reading(trees, output, model.loss, _margin(model), 1 + (model.loss == "exponential"))


def _histogram_boosting(model: Any) -> Reading:
    if model.is_categorical_ is not None:
        raise _categorical(model)
    fields = "feature_idx", "num_threshold", "missing_go_to_left", "value", "count"
    trees = [
        Nodes(
            np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.intp)),
            nodes["right"].astype(np.intp),
            *(nodes[name] for name in fields),
        )
        for stage in model._predictors
        for nodes in (predictor.nodes for predictor in stage)
    ]
    output = np.arange(len(trees)) % model.n_trees_per_iteration_
    return Reading(trees, output, model.loss, _margin(model))


def _xgboost(model: Any) -> Reading:
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise _refusal(model, "booster='gblinear'")
    if model.missing is not None and not np.isnan(model.missing):
        raise _refusal(model, f"missing={model.missing!r}", "Mark missing values as NaN.")
    stored = booster.get("gbtree", booster)["model"]
    # After early stopping, the model predicts without its last rounds.
    count = stored["iteration_indptr"][getattr(model, "best_iteration", -2) + 1]
    trees = []
    weights = booster.get("weight_drop") or [1.0] * count
    for tree, weight in zip(stored["trees"][:count], weights, strict=False):
        if any(tree["split_type"]):
            raise _categorical(model)
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            raise _refusal(model, "multi_strategy='multi_output_tree'")
        links = (
            np.array(tree[key]) for key in ("left_children", "right_children", "split_indices")
        )
        number = np.array(tree["split_conditions"], np.float32)  # a leaf's value, or `x < number`
        missing, mass = np.array(tree["default_left"]), np.array(tree["sum_hessian"])
        trees.append(Nodes(*links, _below(number), missing, weight * number, mass))  # type: ignore[call-arg]
    return Reading(
        trees,
        stored["tree_info"][:count],
        model.objective if callable(model.objective) else learner["objective"]["name"],
        lambda X: model.predict(X, output_margin=True),
        absent=np.nan,
    )


def _lightgbm(model: Any) -> Reading:
    head, *parts = model.booster_.model_to_string().split("end of trees")[0].split("\nTree=")
    settings = _fields(head)
    if "average_output" in settings:
        raise _refusal(model, "boosting_type='rf'")
    if model.booster_.pandas_categorical:
        raise _categorical(model)
    objective, *options = settings.get("objective", "custom").split()
    if "sqrt" in options:
        raise _refusal(model, "reg_sqrt")
    scale = next((float(o.split(":")[1]) for o in options if o.startswith("sigmoid:")), 1.0)
    trees = [_lightgbm_tree(model, _fields(part)) for part in parts]
    output = np.arange(len(trees)) % int(settings["num_tree_per_iteration"])
    return Reading(trees, output, objective, lambda X: model.predict(X, raw_score=True), scale)


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.splitlines())


def _lightgbm_tree(model: Any, fields: dict[str, str]) -> Nodes:
    """LightGBM lists the splits and the leaves apart, and calls leaf `i` the child `~i`."""
    leaves = int(fields["num_leaves"])

    def column(name: str, kind: type) -> Any:
        own = fields[name].split()
        padded: Any = np.zeros(2 * leaves - 1, kind)
        first = leaves - 1 if name.startswith("leaf") else 0
        padded[first : first + len(own)] = np.array(own, kind)
        return padded

    def child(name: str) -> Any:
        index = column(name, int)
        index = np.where(index < 0, leaves - 1 + ~index, index)
        return np.where(np.arange(len(index)) < leaves - 1, index, -1)

    decision, threshold = column("decision_type", int), column("threshold", float)
    categorical, default_left, missing = decision & 1, decision & 2, decision >> 2
    if categorical.any():
        raise _categorical(model)
    if fields.get("is_linear", "0") != "0":
        raise _refusal(model, "linear_tree")
    if (missing == 1).any():
        raise _refusal(model, "zero_as_missing", "Mark missing values as NaN.")
    return Nodes(
        child("left_child"),
        child("right_child"),
        column("split_feature", int),
        threshold,
        # A column that had no NaN in training reads one as 0.
        np.where(missing == 0, threshold >= 0, default_left > 0),
        column("leaf_value", float),
        column("leaf_count", float),
    )
