"""The code of the manual, and the examples, run as they stand, and the site builds."""

import os
import re
import subprocess
import sys
import textwrap
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def code_of(page):
    blocks = re.findall(r"^ *```python\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)
    return "\n".join(map(textwrap.dedent, blocks))


MANUAL = ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))
PAGES = [page for page in MANUAL if code_of(page)]


def run(script, folder, *arguments):
    command = [sys.executable, "-W", "error::UserWarning:__main__", script, *arguments]
    environment = os.environ | {"MPLBACKEND": "Agg"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page), "utf-8")
    done = run("page.py", tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name
)
def test_an_example_runs(script, tmp_path):
    done = run(script, tmp_path)
    assert done.returncode == 0 and done.stdout, done.stderr


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("1 -1 1", "logistic"),
        ("1 2 3", "multinomial"),
        ("0.5 2 3", "squared"),
        ("a b c", "Cannot fit"),
    ],
)
def test_the_demo_fits_a_libsvm_file(labels, expected, tmp_path):
    (tmp_path / "data").write_text(
        "".join(f"{y} {j + 1}:2 7:1\n" for j, y in enumerate(labels.split()))
    )
    done = run(ROOT / "examples/fit_svrg.py", tmp_path, "data")
    assert expected in done.stdout + done.stderr and "Traceback" not in done.stderr
    assert ("certified after" in done.stdout) == (done.returncode == 0)


def test_the_files_and_targets_that_the_manual_names_exist():
    text = "\n".join(page.read_text("utf-8") for page in MANUAL)
    files = set(re.findall(r"\b(?:benches|examples|tests)/[\w/]+\.py", text))
    assert files and not {name for name in files if not (ROOT / name).exists()}
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
    assert {"test"} < set(re.findall(r"(?:^|`)make ([\w-]+)(?=`|$| +#)", text, re.M)) <= targets


@pytest.mark.skipif(not find_spec("mkdocstrings"), reason="needs the docs dependency group")
def test_the_site_builds_and_its_reference_has_every_public_name(tmp_path):
    done = run("-m", ROOT, "mkdocs", "build", "--strict", "--site-dir", tmp_path)
    assert done.returncode == 0, done.stderr
    public = [f"statopt.{path.stem}" for path in ROOT.glob("python/statopt/[!_]*")]
    for module in {"statopt", *public} - {"statopt.py"}:  # py.typed
        page = (tmp_path / f"api/{module}.html").read_text("utf-8")
        names = {f"{module}.{name}" for name in import_module(module).__all__ if name[0] != "_"}
        assert not {name for name in names - {*public} if f'id="{name}"' not in page}
        assert not re.search(r":(class|func|meth|mod|attr):", page)
        assert "default: <code>&#34;squared" not in " ".join(page.split())  # `loss` has none
