"""What importing the package loads, what a missing extra says, and what is distributed."""

import subprocess
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)


def loaded_by(code, after="import numpy, scipy"):
    """The modules that `code` adds, other than our own and the standard library's."""
    done = python(
        f"import sys; {after}; old = {{*sys.modules}}\n{code}\nprint(*{{*sys.modules}} - old)"
    )
    assert done.returncode == 0, done.stderr
    allowed = {"statopt", *sys.stdlib_module_names}
    return {name for name in done.stdout.split() if name.partition(".")[0] not in allowed}


def test_import_loads_no_extra_and_no_part_of_scipy():
    assert not loaded_by("import statopt", after="import numpy, numpy.typing, scipy")


def test_a_dense_fit_loads_no_extra():
    fit = "s.minimize(s.problems.ERM([[1.0], [2.0]], [1, 3], loss='squared'))"
    assert {name.partition(".")[0] for name in loaded_by(f"import statopt as s; {fit}")} <= {
        "numpy"
    }


def test_import_reaches_every_module_that_needs_no_extra():
    done = python("import statopt as s; s.cubic, s.optim, s.problems, s.regularizers, s.stats")
    assert done.returncode == 0, done.stderr


NEEDS = [
    ("linear_model", "sklearn", "scikit-learn"),
    ("torch", "torch", "torch"),
    ("plot", "matplotlib", "matplotlib"),
]


@pytest.mark.parametrize(("module", "library", "package"), NEEDS)
def test_a_missing_extra_says_what_to_install(module, library, package):
    done = python(f"import sys; sys.modules[{library!r}] = None; import statopt.{module}")
    message = done.stderr.splitlines()[-1]
    assert f"statopt.{module} needs" in message and "install" in message and package in message


def test_dask_input_without_distributed_says_what_to_install():
    done = python(
        "import sys; sys.modules['distributed'] = None; import statopt, dask.array as da\n"
        "statopt.problems.ERM(da.ones((4, 2)), da.ones(4), loss='squared')"
    )
    assert 'pip install "dask[distributed]"' in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("module", [module for module, _, _ in NEEDS])
def test_a_module_that_was_not_imported_says_how_to(module):
    message = python(f"import statopt; statopt.{module}").stderr.splitlines()[-1]
    assert message.startswith("AttributeError") and f"import statopt.{module}" in message


@pytest.mark.skipif(not find_spec("maturin"), reason="needs maturin")
def test_the_source_distribution_is_the_sources_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "maturin", "sdist", "--out", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    patterns = "rust/src/**/*.rs", "python/statopt/**/*.py", "python/statopt/*.pyi"
    sources = {p.relative_to(ROOT).as_posix() for glob in patterns for p in ROOT.glob(glob)}
    assert held == sources | {
        *("CHANGELOG.md", "Cargo.lock", "Cargo.toml", "LICENSE", "PKG-INFO", "README.md"),
        *("benches/kernels.rs", "pyproject.toml", "python/statopt/py.typed"),
    }
