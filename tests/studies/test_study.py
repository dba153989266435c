import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import proxfit as pf
from proxfit import studies
from proxfit.studies import tables

SAVED = Path(__file__).with_name("study_v1.json")
NAMES = ["=1+1", "_a|b", r"$\oops{$ & 50%", "<b>x</b>\n*y*", "[1]", '@x,"y"', "float"]
text = st.text(st.sampled_from("ab _-=+@|\\`*[]{}<>&$#%~^,\"'\n\r\t\x1b:/é"), min_size=1)


@pytest.fixture(scope="module")
def study():
    solvers = dict.fromkeys(NAMES, "auto") | {"bad": lambda problem, run: 1 / 0}
    return pf.compare({NAMES[2]: studies.tall(50, 4)}, solvers, seeds=[0, 1])


def made_of(times):
    """A study whose runs take the given seconds, by problem and solver."""
    saved = pf.Study.load(SAVED)
    runs = [
        saved.runs[0]
        | {"problem": problem, "solver": solver}
        | {"marks": [[1, np.nan, seconds, 2 * seconds, 1.0, 1e-7]] if seconds else []}
        for problem, row in times.items()
        for solver, seconds in row.items()
    ]
    return replace(saved, runs=runs, problems=dict.fromkeys(times, {}))


def test_save_and_load(study, tmp_path):
    study.save(tmp_path / "s.json")
    content = json.loads((tmp_path / "s.json").read_text(), parse_constant=pytest.fail)
    assert content["version"] == 1 and content["settings"]["seeds"] == [0, 1]
    environment = content["environment"]
    assert environment["versions"]["numpy"] == np.__version__
    assert environment["hardware"]["cores"] >= 1 and environment["threads"][0]["num_threads"] >= 1
    again = pf.Study.load(tmp_path / "s.json")
    pd.testing.assert_frame_equal(again.to_frame(), study.to_frame())
    pd.testing.assert_frame_equal(again.curves(), study.curves())
    assert again.to_latex() == study.to_latex() and again.settings == study.settings


def test_a_study_from_the_first_release_opens():
    study = pf.Study.load(SAVED)
    statuses = study.to_frame().groupby("solver").status.first().to_dict()
    assert statuses == {"auto": "ok", "scikit-learn": "ok", "broken": "error"}
    assert "ZeroDivisionError" in study.to_markdown()
    assert len(study.plot_convergence(ax=Figure().subplots()).get_legend().texts) == 2


@pytest.mark.parametrize("content", ["", "[1]", "{}", '{"format": "proxfit study", "version": 1}'])
def test_another_file_is_refused(content, tmp_path):
    (tmp_path / "s.json").write_text(content)
    with pytest.raises(ValueError, match="not a saved proxfit study"):
        pf.Study.load(tmp_path / "s.json")


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(json.loads(SAVED.read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match="upgrade"):
        pf.Study.load(tmp_path / "s.json")


@given(text)
def test_markdown_keeps_a_name_as_text(name):
    _, _, row = tables.markdown([["a", "b"], [name, "x"]]).splitlines()
    _, cell, _, _ = row.split("|")
    assert unescape(cell).strip() == tables.line(name)
    assert not re.search(r"[<>*`\[\]\\$]|\b_|_\b|://", cell)


@given(text)
def test_latex_keeps_a_name_as_text(name):
    lines = tables.latex([["problem", "solver"], [name, "x"]]).splitlines()
    assert len(lines) == 7
    cell = lines[4].removesuffix(r" & x \\")
    known = r"\\[&%$#_{}]|\\text(backslash|asciitilde|asciicircum|less|greater|bar)\{\}|\{[\[*`]?\}"
    assert not re.search(r"[\\&%$#_{}~^<>|\[*]|--", re.sub(known, "x", cell))


def test_latex_spells_out_symbols_and_breaks_ligatures():
    assert r"$\ell$$_1$ $\lambda$ f'{}' é" in tables.latex([["solver"], ["ℓ₁ λ f'' é"]])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(tmp_path):
    names = [*NAMES, "a_b & 50% #1 {x} ~^\\", "*s", "ℓ₁₂ é", tables._SYMBOLS]
    table = tables.latex([["solver", "note"], *([name, name] for name in names)])
    page = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "page.tex").write_text(page, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stdout


@given(text)
def test_csv_keeps_a_name_as_text(name):
    content = tables.csv(pd.DataFrame({"solver": [name], "median": [-1.5]}))
    _, (cell, number) = csv.reader(io.StringIO(content, newline=""))
    assert cell in (name, f"'{name}") and not cell.lstrip().startswith(tuple("=+-@"))
    assert number == "-1.5"


def test_tables_hold_the_times(tmp_path):
    study = made_of({"p": {"prox_grad": 0.01234, "b": 2.5}})
    assert "| p | prox_grad | 12.3 ms | 12.3 ms | 12.3 ms |" in study.to_markdown()
    assert r"p & prox\_grad & 12.3 ms" in study.to_latex()
    study.to_csv(tmp_path / "t.csv")
    assert list(pd.read_csv(tmp_path / "t.csv")["median"]) == [0.01234] * 3 + [2.5] * 3


@pytest.mark.parametrize("x", ["seconds", "passes"])
def test_convergence_plot(x):
    ax = made_of({"p": {"a": 3.0}, "q": {"a": 5.0}}).plot_convergence("q", x, Figure().subplots())
    assert ax.lines[0].get_xydata().tolist() == [[5.0 if x == "seconds" else 10.0, 1e-7]]


def test_profile():
    times = {
        "p": {"a": 1, "b": 4},
        "q": {"a": 6, "b": 3},
        "r": {"a": 1, "b": 0},
        "s": {"a": 0, "b": 0},
    }
    a, b = made_of(times).plot_profile(ax=Figure().subplots()).lines
    assert dict(a.get_xydata()) == {1: 0.5, 2: 0.75, 6: 0.75}
    assert dict(b.get_xydata()) == {1: 0.25, 4: 0.5, 6: 0.5}


def test_plots_keep_names_as_text(study):
    for ax in (study.plot_convergence(), study.plot_profile()):
        ax.figure.savefig(io.BytesIO())
        shown = [label.get_text() for label in ax.get_legend().texts]
        assert shown[: len(NAMES)] == [name.replace("\n", " ") for name in NAMES]


def test_plots_of_a_study_in_which_all_failed():
    study = made_of({"p": {"a": 0}})
    for plot in (study.plot_convergence, study.plot_profile):
        ax = plot(ax=Figure().subplots())
        ax.figure.savefig(io.BytesIO())
        assert ax.get_xscale() == "log"
