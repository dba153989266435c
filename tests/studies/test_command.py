import numpy as np
import pytest

import proxfit as pf
from proxfit.cli import main
from proxfit.datafiles import read_problem
from proxfit.studies import tall

SOLVERS = """
def stuck(problem, run):
    yield run.start

def stopped(problem, run):
    raise KeyboardInterrupt
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problem = tall(50, 4, loss="logistic")
    np.savez("data.npz", X=problem.X, y=problem.y)
    (tmp_path / "mine.py").write_text(SOLVERS)
    return tmp_path


def test_it_writes_the_study_tables_and_plots(folder, capsys):
    command = "compare data.npz --solvers auto mine.py:stuck --seeds 2 --alpha 0.02 --output out"
    assert main(command.split()) == 0
    assert "inaccurate" in capsys.readouterr().out
    study = pf.Study.load("out/study.json")
    assert list(study.to_frame().solver) == ["auto", "auto", "stuck", "stuck"]
    assert study.problems["data.npz"]["penalty"] == "ElasticNet(alpha=0.02, l1_ratio=0.5)"
    wanted = {"table.md", "table.tex", "table.csv", "profile.pdf", "1_data_npz_passes.png"}
    assert wanted <= {file.name for file in (folder / "out").iterdir()}


def test_ctrl_c_still_writes():
    with pytest.warns(UserWarning, match="interrupted"):
        status = main(
            ["compare", "tall", "--solvers", "auto", "mine.py:stopped", "--output", "out"]
        )
    assert status == 130 and len(pf.Study.load("out/study.json").runs) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.npz", "neither a file"),
        ("tall --solvers mine.py:other", "defines no 'other'"),
        ("tall --solvers mine.py", "mine.py:my_solver"),
        ("tall --solvers fast", "unknown solver"),
        ("tall --seeds 0", "--seeds"),
        ("tall --l1-ratio 2", "l1_ratio"),
    ],
)
def test_bad_input(arguments, words, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["compare", *arguments.split()])
    assert stop.value.code == 2 and words in capsys.readouterr().err


@pytest.mark.parametrize("l1_ratio", [0.5, 0.0])
def test_a_file_gets_the_same_penalty_as_everywhere_else(l1_ratio, monkeypatch):
    monkeypatch.setattr("proxfit.studies.command.find_spec", lambda name: None)  # no plots
    main(f"compare data.npz --solvers auto --l1-ratio {l1_ratio} --output out".split())
    expected = read_problem("data.npz", l1_ratio=l1_ratio).given_penalty
    assert pf.Study.load("out/study.json").problems["data.npz"]["penalty"] == repr(expected)
