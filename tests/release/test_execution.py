"""A book built from the outputs of `make test` is the book that running the chapters gives."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

ROOT = Path(__file__).parents[2]
CONFIG = """
only_build_toc_files: true
exclude_patterns: [".*", _build]
execute: {execute_notebooks: inline}
sphinx:
  local_extensions: {execution: book/_tools, downloads: book/_tools}
  config:
    nb_custom_formats: {.py: [jupytext.reads, {fmt: "py:percent"}]}
    nb_execution_raise_on_error: true
    nb_eval_name_regex: ".*"
    nb_merge_streams: true
    nb_output_stderr: warn
"""
HEADER = "# ---\n# jupyter:\n#   kernelspec: {name: python3, display_name: Python 3}\n# ---\n"
CHAPTER = """
# %% [markdown]
# # Chapter

# %%
import sys, matplotlib.pyplot as plt
print("ran", file=open("runs", "a"))
answer = 7
plt.plot([1, 2])
print("printed")

# %% [markdown]
# It is {eval}`answer`.

# %%
answer += 1
{"shown": answer}

# %% [markdown]
# Now it is {eval}`answer`, or {eval}`f"{answer:.1f}"`.
"""


class Book:
    def __init__(self, folder):
        self.folder, self.chapter = folder, folder / "book" / "chapter.py"
        shutil.copytree(ROOT / "book" / "_tools", folder / "book" / "_tools")
        shutil.copy(ROOT / "book" / "conftest.py", folder / "book")
        (folder / "_config.yml").write_text(CONFIG)
        (folder / "_toc.yml").write_text("{format: jb-book, root: book/chapter}")
        self.chapter.write_text(HEADER + CHAPTER)

    def run(self, program, *arguments, shared=True):
        env = os.environ | {"CNTK_CHAPTER_OUTPUTS": str(self.folder / "outputs") if shared else ""}
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def test(self):
        return self.run("pytest", self.chapter, "--nbval-lax", "--nbval-current-env")

    def build(self, shared=True):
        return self.run("jupyter-book", "build", ".", "--all", "-W", "--keep-going", shared=shared)

    def article(self):
        page = (self.folder / "_build" / "html" / "book" / "chapter.html").read_text()
        return str(BeautifulSoup(page, "html.parser").article)


@pytest.fixture
def book(tmp_path):
    return Book(tmp_path)


def test_a_chapter_runs_once_and_gives_the_same_page(book):
    assert (book.test()[0], book.build()[0]) == (0, 0)
    assert (book.folder / "book" / "runs").read_text() == "ran\n"
    shared = book.article()
    assert all(part in shared for part in ("<img", "printed", ">7<", ">8<", ">8.0<"))

    status, log = book.build(shared=False)
    assert (status, book.article()) == (0, shared)
    assert "without encryption" not in log

    book.chapter.write_text(HEADER + CHAPTER.replace("= 7", "= 9"))
    status, log = book.build()
    assert status
    assert "did not run this code" in log


def test_a_failed_check_fails_both(book):
    book.chapter.write_text(HEADER + CHAPTER + "\n# %%\nassert answer == 7\n")
    assert book.test()[0] == 1
    status, log = book.build()
    assert status
    assert "did not pass" in log


def test_a_site_built_on_github_links_to_its_repository(book, monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.com")
    monkeypatch.setenv("GITHUB_REPOSITORY", "owner/name")
    assert book.build(shared=False)[0] == 0
    page = (book.folder / "_build" / "html" / "book" / "chapter.html").read_text()
    assert 'href="https://github.com/owner/name"' in page


def test_a_warning_still_fails_the_build(book):
    book.chapter.write_text(HEADER + CHAPTER + "\n# %%\nprint(1, file=sys.stderr)\n")
    assert book.test()[0] == 0
    status, log = book.build()
    assert status
    assert "stderr was found" in log
