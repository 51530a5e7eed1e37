"""The manual: its examples run, its links resolve and its generated pages are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_EXAMPLES = sorted((ROOT / "tests" / "released_examples").glob("*.md"))
# The sample table that replaces each file name in the examples of --help.
SAMPLE_ALIASES = {
    "churn.csv": "credit.csv",
    "new.csv": "credit.csv",
    "loans.csv": "credit.csv",
    "payments.csv": "payments.csv",
}


def extract_examples(text):
    """Return (language, code) for each runnable code block in the Markdown `text`."""
    examples = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
    # CI covers the installation commands, and other tests cover --cluster and the server.
    return [
        (language, code)
        for language, code in examples
        if not re.search(r"^(make|pip|dask|curl|rarefit serve) |--cluster", code, re.M)
    ]


def run_examples(text, directory, samples):
    (directory / "sample_data").symlink_to(samples)
    if "inspect churn.csv" in text:
        for alias, sample in SAMPLE_ALIASES.items():
            (directory / alias).symlink_to(samples / sample)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    shell_blocks = [code for language, code in extract_examples(text) if language == "sh"]
    python_blocks = [code for language, code in extract_examples(text) if language == "python"]
    # `head` closes its pipe early, so the writer exits with status 141 (SIGPIPE).
    script = "set -Eo pipefail; trap '[ $? = 141 ] || exit 1' ERR\n" + "".join(shell_blocks)
    for argv in ["bash", "-c", script], [sys.executable, "-c", "".join(python_blocks)]:
        result = subprocess.run(
            argv,
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr


@pytest.mark.manual
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_examples(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_run(page, samples, tmp_path):
    run_examples(page.read_text("utf-8"), tmp_path, samples)


@pytest.mark.released
@pytest.mark.parametrize(
    "section",
    [
        pytest.param(section, id=f"{release.stem}-{section.split()[0]}")
        for release in RELEASED_EXAMPLES
        for section in release.read_text("utf-8").split("\n## ")[1:]
    ],
)
def test_released_examples_run(section, samples, tmp_path):
    run_examples(section, tmp_path, samples)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_benchmarks_exist(page):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", text):
        headings = re.findall(r"^#+ (.*)", (page.parent / (link or page.name)).read_text(), re.M)
        anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]
        assert anchor in anchors, f"{link}#{anchor}"
    for script in re.findall(r"benchmarks/[\w/]+\.py", text):
        assert (ROOT / script).exists(), script
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text("utf-8")


def test_generated_pages_are_current():
    renderers = runpy.run_path(str(ROOT / "docs" / "generate.py"))["PAGES"]
    for name, render_page in renderers.items():
        committed_text = (ROOT / "docs" / name).read_text("utf-8")
        assert committed_text == render_page(), "run python docs/generate.py"


@pytest.mark.parametrize(("name", "file_count"), [("orders", 3), ("cards", 4)])
def test_samples_equal_generator_output(name, file_count, samples, tmp_path):
    runpy.run_path(str(samples / f"make_{name}.py"))[f"write_{name}"](tmp_path)
    generated = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert len(generated) == file_count
    assert generated == {name: (samples / name).read_bytes() for name in generated}
