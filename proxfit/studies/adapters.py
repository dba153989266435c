"""Adapters for scikit-learn, skglm, celer and glum."""

from collections.abc import Callable
from typing import Any

import numpy as np

from proxfit.studies.adapter import Adapter, Answers, Data, Setting

#: A budget that never ends a fit before its tolerance does.
PLENTY = 100_000


class ScikitLearn(Adapter):
    """`ElasticNet`, `enet_path` and `LogisticRegression`, whose C is 1 / (alpha sum(weights))."""

    package = "scikit-learn"
    takes = dict.fromkeys(["squared", "logistic", "multinomial"], ["sample_weight"])
    orders = ("columns", "rows")

    def methods(self, data: Data) -> list[Setting]:
        n, p = data.X.shape
        if data.loss == "squared":
            gram = [{"precompute": True}] if n > p and not data.sparse else []
            return [*gram, {}, {"selection": "random"}]
        if data.l1_ratio == 0:
            names = ["newton-cholesky"] * (p <= 2000) + ["lbfgs", "newton-cg"]
        else:  # liblinear penalises the intercept, which is another objective
            exact = data.l1_ratio == 1 and not data.fit_intercept and data.loss == "logistic"
            names = ["liblinear"] * exact + ["saga"]
        return [{"solver": name} for name in names]

    def fit(self, data: Data, tol: float | None, **method: Any) -> Answers:
        from sklearn.linear_model import ElasticNet, LogisticRegression, enet_path

        options = {"l1_ratio": data.l1_ratio, "random_state": 0, **method}
        if tol is not None:
            options |= {"tol": tol, "max_iter": PLENTY}
        if data.loss == "squared":
            if _plain_path(data):
                options = {"precompute": False, "copy_X": False, **options}
                return _centred(data, lambda X, y: enet_path(X, y, alphas=data.alphas, **options))
            model = ElasticNet(fit_intercept=data.fit_intercept, copy_X=False, **options)
            return _warm(model, data, "alpha", data.alphas)
        options.setdefault("solver", "saga" if data.l1_ratio else "lbfgs")
        model = LogisticRegression(fit_intercept=data.fit_intercept, **options)
        if model.get_params().get("penalty") == "l2":  # before 1.8, l1_ratio alone is ignored
            model.penalty = {0.0: "l2", 1.0: "l1"}.get(data.l1_ratio, "elasticnet")
        total = len(data.y) if data.sample_weight is None else data.sample_weight.sum()
        return _warm(model, data, "C", 1 / (data.alphas * total))


class Skglm(Adapter):
    """skglm's `AndersonCD` and `ProxNewton`, called directly. Its labels are -1 and 1."""

    package = "skglm"
    takes = {"squared": ["sample_weight"], "logistic": []}

    def refusal(self, data: Data) -> str | None:
        if data.sparse and data.sample_weight is not None:
            return "it does not take sample_weight with sparse X"
        return super().refusal(data)

    def methods(self, data: Data) -> list[Setting]:
        names = ["AndersonCD"] if data.loss == "squared" else ["ProxNewton", "AndersonCD"]
        return [{"solver": name} for name in names]

    def fit(self, data: Data, tol: float | None, **method: Any) -> Answers:
        from skglm import datafits, penalties, solvers

        options = {} if tol is None else {"tol": tol, "max_iter": 1000}
        name = (method or self.methods(data)[0])["solver"]
        solver = getattr(solvers, name)(fit_intercept=data.fit_intercept, **options)
        y, weight, datafit = data.y, data.sample_weight, datafits.Quadratic()
        if data.loss == "logistic":
            y, datafit = 2 * y - 1, datafits.Logistic()
        elif weight is not None:
            datafit = datafits.WeightedQuadratic(weight)
        n, p = data.X.shape
        # The solver updates both in place, so each alpha starts from the last.
        w, z, rows = np.zeros(p + data.fit_intercept), np.zeros(n), []
        for alpha in data.alphas:
            penalty = penalties.L1_plus_L2(alpha, data.l1_ratio)
            rows.append(solver.solve(data.X, y, datafit, penalty, w, z)[0].copy())
        return [row[:p] for row in rows], [row[p:].sum() for row in rows]


class Celer(Adapter):
    """celer's `ElasticNet`, `celer_path` and `LogisticRegression`, whose C is 1 / (alpha n)."""

    package = "celer"
    takes = {"squared": [], "logistic": []}

    def refusal(self, data: Data) -> str | None:
        if data.loss == "logistic" and (data.fit_intercept or data.l1_ratio < 1):
            return "its logistic regression takes only a lasso without an intercept"
        return super().refusal(data) if data.l1_ratio else "it does not take a pure ridge"

    def methods(self, data: Data) -> list[Setting]:
        return [{"prune": True}, {"prune": False}] if data.loss == "squared" else [{}]

    def fit(self, data: Data, tol: float | None, **method: Any) -> Answers:
        from celer import ElasticNet, LogisticRegression, celer_path

        options = method | ({} if tol is None else {"tol": tol, "max_iter": 1000})
        if data.loss == "logistic":
            Cs = 1 / (data.alphas * len(data.y))
            coefs = [LogisticRegression(C, **options).fit(data.X, data.y).coef_[0] for C in Cs]
            return coefs, np.zeros(len(Cs))
        options["l1_ratio"] = data.l1_ratio
        if _plain_path(data):
            options["alphas"] = data.alphas
            return _centred(data, lambda X, y: celer_path(X, y, "lasso", **options))
        model = ElasticNet(fit_intercept=data.fit_intercept, **options)
        model.copy_X = False
        return _warm(model, data, "alpha", data.alphas)


class Glum(Adapter):
    """glum's `GeneralizedLinearRegressor`. Half its deviance is the loss, up to a constant."""

    package = "glum"
    takes = dict.fromkeys(
        ["squared", "logistic", "poisson"], ["sample_weight", "offset", "factor", "lower", "upper"]
    )
    orders = ("columns", "rows")

    def methods(self, data: Data) -> list[Setting]:
        return [{}] if data.loss == "squared" else [{}, {"hessian_approx": 0.1}]

    def fit(self, data: Data, tol: float | None, **method: Any) -> Answers:
        from glum import GeneralizedLinearRegressor

        several = len(data.alphas) > 1
        factor = "identity" if data.factor is None else data.factor
        model = GeneralizedLinearRegressor(
            family={"squared": "normal", "logistic": "binomial", "poisson": "poisson"}[data.loss],
            alpha=list(data.alphas) if several else data.alphas[0],
            alpha_search=several,
            l1_ratio=data.l1_ratio,
            P1=factor,
            P2=factor,
            lower_bounds=data.lower,
            upper_bounds=data.upper,
            fit_intercept=data.fit_intercept,
            **(method if tol is None else {"gradient_tol": tol, "max_iter": 1000, **method}),
        ).fit(data.X, data.y, sample_weight=data.sample_weight, offset=data.offset)
        if several:
            return model.coef_path_, np.zeros(len(data.alphas)) + model.intercept_path_
        return [model.coef_], [model.intercept_]


ADAPTERS: dict[str, Adapter] = {a.package: a for a in (ScikitLearn(), Skglm(), Celer(), Glum())}


def _warm(model: Any, data: Data, strength: str, values: Any) -> Answers:
    """Fit a scikit-learn estimator at each strength, starting from the last."""
    weight = {} if data.sample_weight is None else {"sample_weight": data.sample_weight}
    model.warm_start, coefs, intercepts = len(values) > 1, [], []
    if model.warm_start:
        model.copy_X = True  # or the first fit would centre X for the others
    for value in values:
        setattr(model, strength, value)
        model.fit(data.X, data.y, **weight)
        coefs.append(model.coef_.copy())
        intercepts.append(np.copy(model.intercept_))
    return coefs, intercepts


def _plain_path(data: Data) -> bool:
    return len(data.alphas) > 1 and not data.sparse and data.sample_weight is None


def _centred(data: Data, path: Callable[[Any, Any], Any]) -> Answers:
    """Give an intercept to a path function that has none."""
    X, mean, level = data.X, np.zeros(data.X.shape[1]), 0.0
    if data.fit_intercept:
        mean, level = X.mean(axis=0), data.y.mean()
        X -= mean
    coefs = path(X, data.y - level)[1].T
    return coefs, level - coefs @ mean
