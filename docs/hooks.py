"""Makes the site's home page from the README, and its API reference from the docstrings."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
MARKDOWN = [
    (r":(?:class|func|mod):`~?([\w.]+)`", r"[`\1`][\1]"),
    (r":(?:meth|attr):`", "`"),  # A link would lead to the private class that has the method.
    (r"(?<=\S)::$", ":"),
    (r"^(``.*)\n    (?=\S)", r"\n\1\n:   "),  # definition lists
    (r"^([\w, ]+ : )\{(.*)\}", r"\1one of \2"),  # Or the first would be shown as the default.
]


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {"index.md": readme.replace("](docs/", "](")}
    [reference] = (part["API reference"] for part in config.nav if "API reference" in part)
    for path in reference:
        pages[path] = f"---\ntitle: {Path(path).stem}\n---\n::: {Path(path).stem}\n"
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files


class Docstrings(griffe.Extension):
    """Turns the reStructuredText that numpydoc allows into Markdown."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            for pattern, replacement in MARKDOWN:
                obj.docstring.value = re.sub(pattern, replacement, obj.docstring.value, flags=re.M)
