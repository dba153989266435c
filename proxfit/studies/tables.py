"""The time to each accuracy as text. Whatever a name or a message holds, it stays text."""

import math
import re
from collections.abc import Sequence
from typing import Any

#: A table's rows, the heading first.
Cells = list[list[str]]


def duration(seconds: float, *spread: float) -> str:
    """Three digits and a unit, with any spread in that unit too."""
    scale, unit = (1e3, "ms") if seconds < 0.9995 else (1.0, "s")
    value, *ends = (f"{float(f'{scale * s:.3g}'):g}" for s in (seconds, *spread))
    return f"{value} {unit}" + f" ({'-'.join(ends)})" * bool(ends)


def cells(summary: Any, accuracies: Sequence[float]) -> Cells:
    """A row for each problem and solver: the median time to each accuracy, with its quartiles."""
    table = [["problem", "solver", *(f"to {level:g}" for level in accuracies), "note"]]
    for (problem, solver), part in summary.groupby(["problem", "solver"], sort=False):
        rows = list(part.itertuples())
        last, notes = rows[-1], []
        if last.status != "ok":
            share = f" in {last.runs - last.reached} of {last.runs} runs" if last.reached else ""
            notes.append(f"{last.status}{share}: {last.message}")
        if not last.certified:
            notes.append("the optimum is not certified")
        table.append([problem, solver, *map(_time, rows), "; ".join(notes)])
    if not any(row[-1] for row in table[1:]):
        table = [row[:-1] for row in table]
    return table


def _time(row: Any) -> str:
    if math.isinf(row.median):
        return "-"
    return duration(row.median, *(row.lower_quartile, row.upper_quartile) * (row.runs > 1))


def line(text: str) -> str:
    """`text` on one line, without control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def plain(table: Cells) -> str:
    """Aligned columns, for a terminal."""
    table = [[line(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def markdown(table: Cells) -> str:
    """A pipe table."""

    def escaped(text: str) -> str:
        # Character references mean the same in every dialect. An underscore in a word is safe.
        special = r"[\\`*\[\]{}|~$&<>@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
        named = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
        return re.sub(special, lambda m: named.get(m[0], f"&#{ord(m[0])};"), line(text))

    head, *rows = ([escaped(cell) for cell in row] for row in table)
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


#: Symbols that solvers and problems are named with, and that stop pdfLaTeX if written as they are.
_SYMBOLS = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu "
    "νnu ξxi πpi ρrho σsigma τtau υupsilon φphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΛLambda ΞXi "
    "ΠPi ΣSigma ΦPhi ΨPsi ΩOmega ℓell ≤le ≥ge ≈approx ≠ne ∞infty ∇nabla"
)
_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: "{" + c + "}" for c in "[*`"}  # options of the line break before, and a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {entry[0]: rf"$\{entry[1:]}$" for entry in _SYMBOLS.split()}
    | {c: f"$_{digit}$" for digit, c in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)


def latex(table: Cells) -> str:
    """A `tabular` that needs no package."""

    def escaped(text: str) -> str:
        # Doubled, each of these would be set as one other character.
        return re.sub(r"([-',])(?=\1)", r"\1{}", line(text).translate(_LATEX))

    head, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in table)
    columns = "".join(
        {"problem": "l", "solver": "l", "note": "p{5cm}"}.get(c, "r") for c in table[0]
    )
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def csv(frame: Any) -> str:
    """A frame as CSV. Text that a spreadsheet would take for a formula gets an apostrophe."""

    def guarded(value: Any) -> Any:
        formula = isinstance(value, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", value)
        return f"'{value}" if formula else value

    # With this line ending, a field that holds either half of it is quoted.
    return str(frame.map(guarded).to_csv(index=False, lineterminator="\r\n"))
