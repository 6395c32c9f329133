"""The code of the manual, and the examples, run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_of(page)]


def run(script, folder, *arguments):
    command = [sys.executable, "-W", "error::UserWarning:__main__", script, *arguments]
    environment = os.environ | {"MPLBACKEND": "Agg"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page))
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
