"""Every code block of the README and the manual runs. A page's blocks share a folder and their Python names."""

import re
import shlex
import subprocess
import sys
import tomllib
import webbrowser
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from sklearn.datasets import dump_svmlight_file, load_breast_cancer

import widemargin
from widemargin.cli import main
from widemargin.cli.explorer.server import ExplorerServer

ROOT = Path(__file__).parents[1]
# The cluster's page runs with its other tests, which share one cluster.
PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {ROOT / "docs" / "cluster.md"})]
# Output, and Sphinx's directives, which `make docs` checks.
NOT_CODE = re.compile(r"text|json|\{.*")


def code_blocks(page):
    blocks = (token for token in MarkdownIt().parse(page.read_text(encoding="utf-8")) if token.tag == "code")
    return [block for block in blocks if not NOT_CODE.fullmatch(block.info)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The files that the pages' commands name."""
    monkeypatch.chdir(tmp_path)
    data = load_breast_cancer(as_frame=True)
    table = data.data.assign(diagnosis=data.target_names[data.target])
    for name, rows in ("train", slice(0, None, 3)), ("test", slice(1, None, 3)):
        table[rows].to_csv(f"{name}.csv", index=False)
        dump_svmlight_file(data.data[rows], data.target[rows], name, zero_based=False)
    monkeypatch.setattr(webbrowser, "open", lambda address: True)
    monkeypatch.setattr(ExplorerServer, "serve_forever", lambda server: None)


def run_command(words):
    """Our own commands run in full. Those that install, test or benchmark the project are checked, but not run."""
    match words:
        case ["widemargin", *arguments]:
            with ExitStack() as stack:
                if arguments[-2:-1] == [">"]:
                    *arguments, _, output = arguments
                    stack.enter_context(redirect_stdout(stack.enter_context(Path(output).open("w"))))
                with pytest.raises(SystemExit) as ending:
                    main(arguments)
            assert ending.value.code == 0, words
        case ["pip", "install", requirement] if found := re.fullmatch(r"\.(?:\[(.*)\])?", requirement):
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert set(found[1].split(",") if found[1] else ()) <= set(extras)
        case ["make", *arguments]:
            assert re.search(rf"^{arguments[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        case ["python", "-m", module, *arguments] if module.startswith("benchmarks"):
            subprocess.run([sys.executable, "-m", module, *arguments, "--help"], cwd=ROOT, check=True)
        case [_, *_]:
            pytest.fail(f"This test does not know how to run {shlex.join(words)}")


@pytest.mark.parametrize("page", list(filter(code_blocks, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run(page, folder, pyplot):
    names = {"__name__": "__main__"}
    for block in code_blocks(page):
        assert block.info in ("python", "sh"), f"Mark the block on line {block.map[0] + 1} as python, sh or text."
        if "cuda" in block.content and not pytest.importorskip("torch").cuda.is_available():
            pytest.skip("the rest of this page needs a GPU")
        if block.info == "python":
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)
        else:
            for line in block.content.replace("\\\n", " ").splitlines():
                run_command(shlex.split(line, comments=True))


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"^   ([\w.]+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE))
    modules = {"": widemargin, "plot.": widemargin.plot, "io.": widemargin.io}
    assert listed == {prefix + name for prefix, module in modules.items() for name in module.__all__}
