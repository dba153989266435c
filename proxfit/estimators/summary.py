"""A fitted linear model as a data frame, as text and as HTML."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from proxfit import inputs, losses
from proxfit._utils import checks
from proxfit._utils.tables import TextTable
from proxfit.arrays import Floats, Index, to_host
from proxfit.losses.log_link import LogLink
from proxfit.problem.covariance import StandardErrors

if TYPE_CHECKING:
    import pandas as pd

#: The columns that a summary shows unless it is asked for more.
TOP = 20
INTERCEPT = "(intercept)"


class Summary(str):
    """Text that shows as it is at a prompt, without `print`."""

    def __repr__(self) -> str:
        return str(self)


def _values(model: Any) -> Floats:
    """A row for each score: its coefficients, and then its intercept."""
    coef = np.atleast_2d(to_host(model.coef_))
    return np.column_stack([coef, np.broadcast_to(to_host(model.intercept_), len(coef))])


def _ratio(loss: Any) -> str | None:
    """What the exponential of a coefficient is, if it is anything."""
    if isinstance(loss, losses.Cox):
        return "hazard_ratio"
    if isinstance(loss, LogLink):
        return "rate_ratio"
    # A cost-sensitive model names its loss, and only this one's scores are log-odds.
    return "odds_ratio" if isinstance(loss, losses.Logistic) or loss == "log" else None


def coef_table(model: Any, robust: bool, level: float) -> "pd.DataFrame":
    """See `LinearModel.coef_table`."""
    import pandas as pd

    level, coef = checks.number("level", level, 0, 1, strict=True), _values(model)
    sizes = np.full(coef.shape[1] - 1, np.nan) if model._sizes is None else model._sizes
    columns: dict[str, Any] = {"coef": coef, "standardized": coef * np.append(sizes, np.nan)}
    if isinstance(errors := model._errors, StandardErrors):
        columns |= _inference(coef, errors, robust, level)
    elif robust:
        raise ValueError(f"this fit has no standard errors, because {errors}")
    if ratio := _ratio(model.loss_):
        ends = {"coef": ratio, "ci_lower": f"{ratio}_lower", "ci_upper": f"{ratio}_upper"}
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[key]) for key, name in ends.items() if key in columns}
    if isinstance(errors, StandardErrors):
        columns["aliased"] = np.broadcast_to(errors.aliased, coef.shape)
    order = np.arange(-int(model.fit_intercept), coef.shape[1] - 1)
    names = np.tile(np.append(model.coef_names_, INTERCEPT)[order], len(coef))
    table = pd.DataFrame({name: v[:, order].ravel() for name, v in columns.items()}, names)
    if len(coef) > 1:
        name = "class" if hasattr(model, "classes_") else "response"
        labels = np.arange(len(coef)) if model._responses is None else model._responses
        table.insert(0, name, getattr(model, "classes_", labels).repeat(len(order)))
    return table


def _inference(
    coef: Floats, errors: StandardErrors, robust: bool, level: float
) -> dict[str, Floats]:
    """Wald's intervals and tests."""
    from scipy.special import stdtr, stdtrit

    error = errors.robust if robust or errors.model is None else errors.model
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic, margin = coef / error, error * stdtrit(errors.freedom, (1 + level) / 2)
    return {
        "std_error": error,
        "statistic": statistic,
        "p_value": 2 * stdtr(errors.freedom, -np.abs(statistic)),
        "ci_lower": coef - margin,
        "ci_upper": coef + margin,
    }


def _largest(model: Any, coef: Floats, top: int | None) -> tuple[Index, int]:
    """The columns to show, and how many are in use. Too many go by standardised size."""
    used = np.flatnonzero(coef.any(axis=0))
    if top is None or len(used) <= checks.count("top", top, 0):
        return used, len(used)
    size = np.abs(coef).max(axis=0) * (1.0 if model._sizes is None else model._sizes)
    return used[np.argsort(-size[used], kind="stable")[:top]], len(used)


def _parts(model: Any, top: int | None) -> tuple[dict[str, str], list[list[str]]]:
    """The lines above the coefficients, and their table with its head."""
    values, header = _values(model), model._overview()
    shown, used = _largest(model, values[:, :-1], top)
    head = [f"response {k}" for k in range(len(values))]
    if (names := getattr(model, "classes_", model._responses)) is not None:
        labels = np.array(list(map(str, names)))  # as text, 0 and 1 are no positions
        head = inputs.display_names(labels, range(len(labels)))
    if hasattr(model, "classes_"):
        header = {"classes": ", ".join(head), **header}
    header["columns"] = f"{used} of {values.shape[1] - 1} in use"
    if len(shown) < used:
        header["columns"] += f"; the {len(shown)} largest are shown, and coef_table() has all"
    head, errors = head if len(values) > 1 else ["coefficient"], model._errors
    if isinstance(errors, StandardErrors):
        if errors.aliased.any():
            header["aliased"] = f"{errors.aliased.sum()} of the columns, which are set to 0"
        if len(values) == 1:
            tests = _inference(values, errors, False, 0.95)
            values = np.vstack([values, tests["std_error"], tests["p_value"]])
            head += ["robust error" if errors.model is None else "standard error", "p-value"]
    elif getattr(model, "alpha_", None) == 0:
        header["errors"] = f"none, because {errors}"
    names = np.append(model.coef_names_, INTERCEPT)
    shown = shown if getattr(model.loss_, "joint", False) else np.append(-1, shown)
    return header, [["", *head], *([names[j], *(f"{v:.6g}" for v in values[:, j])] for j in shown)]


def as_text(model: Any, top: int | None) -> Summary:
    """The model's name, its overview, and a row for each of the largest coefficients."""
    header, (head, *rows) = _parts(model, top)
    above = TextTable(None, header.items()).plain(indent="  ")
    return Summary(f"{type(model).__name__}\n{above}\n\n{TextTable(head, rows, 'lr').plain()}")


def as_html(model: Any) -> str:
    """The same as two tables."""

    def row(cells: Any, tag: str = "td", side: str = "right") -> str:
        first, *rest = map(escape, cells)
        others = "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for cell in rest)
        return f'<tr><th style="text-align:left">{first}</th>{others}</tr>'

    header, (head, *rows) = _parts(model, TOP)
    above = "".join(row(line, side="left") for line in header.items())
    return f"<table>{above}</table><table>{row(head, 'th')}{''.join(map(row, rows))}</table>"
