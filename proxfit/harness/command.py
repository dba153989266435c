"""`proxfit validate`."""

import argparse
import sys
from pathlib import Path

from proxfit.backends.catalogue import BACKENDS
from proxfit.datafiles import read_problem
from proxfit.harness.catalogue import PENALTIES, PROBLEMS
from proxfit.harness.entry import validate
from proxfit.losses import LOSSES
from proxfit.solvers import SOLVERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.epilog = "The exit status is 0 if every check passes, 1 if one fails, 2 for bad input."
    lists = {
        "penalties": PENALTIES,
        "solvers": ["auto", *SOLVERS],
        "backends": BACKENDS,
        "problems": PROBLEMS,
    }
    for name, known in lists.items():
        text = f"only these, from: {', '.join(known)}"
        parser.add_argument(f"--{name}", nargs="+", action="extend", metavar="NAME", help=text)
    add = parser.add_argument
    add("--tol", type=float, default=1e-6, help="what the solvers are held to (default: 1e-6)")
    add("--seed", type=int, default=0, help="seeds every random choice (default: 0)")
    add("--all", action="store_true", help="print every row, not the worst run of each check")
    add("--json", type=Path, metavar="FILE", help="also save the report, with versions and seed")
    add = parser.add_argument_group("your own problem").add_argument
    add("--data", type=Path, metavar="FILE", help="a LIBSVM or .npz file to check on")
    add(
        "--loss",
        choices=LOSSES,
        metavar="NAME",
        help=f"{', '.join(LOSSES)} (default: logistic for two labels, multinomial for an .npz "
        "that names more classes, otherwise squared)",
    )
    add("--alpha", type=float, help="default: a hundredth of the least that zeroes the model")
    add("--l1-ratio", type=float, help="default: 0.5")


def run(arguments: argparse.Namespace) -> int:
    """Validate, print the report and return the exit status."""
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        raise ValueError(f"--json needs a file in a folder that exists, got {arguments.json}")
    problems = arguments.problems
    if arguments.data is not None:
        if arguments.json and arguments.json.resolve() == arguments.data.resolve():
            raise ValueError("--json would overwrite the file given to --data")
        ratio = 0.5 if arguments.l1_ratio is None else arguments.l1_ratio
        problem = read_problem(
            arguments.data, arguments.loss, alpha=arguments.alpha, l1_ratio=ratio
        )
        print(f"{arguments.data.name}: {problem}\n", flush=True)
        problems = {arguments.data.name: problem, **{name: name for name in problems or ()}}
    elif (arguments.loss, arguments.alpha, arguments.l1_ratio) != (None, None, None):
        raise ValueError("--loss, --alpha and --l1-ratio describe the problem in --data")
    report = validate(
        arguments.penalties,
        arguments.solvers,
        arguments.backends,
        problems,
        tol=arguments.tol,
        random_state=arguments.seed,
        verbose=sys.stderr.isatty(),
    )
    print(report.text(arguments.all))
    if arguments.json:
        report.save(arguments.json)
    return 0 if report.ok else 1
