"""Tries the wheel in FOLDER as a user would: ``python check_wheel.py FOLDER CHECK...``.

Each check has a new environment outside the checkout, which is deleted afterwards.

bare, or the name of an extra
    Installs just that and runs its example. The other extras must say what to install.
lowest
    Installs the lowest versions that pyproject.toml allows, and runs the Python tests.
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
EXTRAS = PROJECT["project"]["optional-dependencies"]
EXAMPLES = {
    "bare": "escape_saddle.py",
    "sklearn": "estimators.py",
    "torch": "autolr_torch.py",
    "plot": "compare_methods.py",
    "dask": "cluster.py",
}
MODULES = {"sklearn": "statopt.linear_model", "torch": "statopt.torch", "plot": "statopt.plot"}


class Environment:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        venv.create(self.folder / "venv", with_pip=True, symlinks=os.name != "nt")

    def run(self, *arguments: object, check: bool = True, **options: object):
        python = self.folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
        variables = os.environ | {"PYTHONPATH": "", "MPLBACKEND": "Agg"}
        command = [str(part) for part in (python, *arguments)]
        return subprocess.run(command, cwd=self.folder, env=variables, check=check, **options)

    def install(self, *requirements: str) -> None:
        quietly = "--quiet", "--disable-pip-version-check", "--no-compile"
        self.run("-m", "pip", "install", *quietly, "--only-binary=:all:", *requirements)


def check_alone(environment: Environment, wheel: Path, extra: str) -> None:
    environment.install(str(wheel) if extra == "bare" else f"{wheel}[{extra}]")
    environment.run(ROOT / "examples" / EXAMPLES[extra])
    for other, module in MODULES.items():
        if other != extra:
            done = environment.run("-c", f"import {module}", check=False, capture_output=True)
            if b"install" not in done.stderr.strip().rpartition(b"\n")[2]:
                sys.exit(f"{module} does not say what to install: {done.stderr!r}")


def check_lowest(environment: Environment, wheel: Path) -> None:
    stated = [*PROJECT["project"]["dependencies"], *(r for e in EXTRAS.values() for r in e)]
    lowest = [requirement.replace(">=", "==") for requirement in stated]
    print(*lowest, flush=True)
    # pandas 3 refuses to convert to an old SciPy's sparse matrices.
    environment.install(str(wheel), *lowest, "pandas<3", *PROJECT["dependency-groups"]["suite"])
    environment.run("-m", "pytest", "-q", "-n", "2", "--dist", "loadgroup", ROOT / "tests")


def main(folder: str, *checks: str) -> None:
    wheels = list(Path(folder).resolve().glob("*.whl"))
    if len(wheels) != 1:
        sys.exit(f"{folder} must hold one wheel, as after `make wheel`; it has {len(wheels)}")
    for check in checks:
        print(f"== {check}, on Python {sys.version.split()[0]}", flush=True)
        with tempfile.TemporaryDirectory() as temporary:
            if check == "lowest":
                check_lowest(Environment(temporary), wheels[0])
            else:
                check_alone(Environment(temporary), wheels[0], check)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= {*EXAMPLES, "lowest"}:
        sys.exit(__doc__)
    main(*sys.argv[1:])
