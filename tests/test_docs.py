"""Runs the manual's `sh` and `python` blocks, and opens the reports that they write."""

import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from manywatt.cli.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def extract_examples(page):
    """Blocks that call run.py are left out: they install, and one of them runs this test."""
    fenced = r"(?ms)^```(sh|python)\n(.*?)^```$"
    blocks = re.findall(fenced, page.read_text(encoding="utf-8"))
    return [(language, code) for language, code in blocks if "run.py" not in code]


def get_page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def run_page(tmp_path_factory):
    """Runs a page once, as one script in an empty directory; returns that and the process."""
    if not shutil.which("bash"):
        pytest.skip("bash is not on PATH")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    runs = {}

    def run_once(page):
        if page not in runs:
            directory = tmp_path_factory.mktemp(page.stem)
            shutil.copytree(ROOT / "examples", directory / "examples")
            shell = "import subprocess; subprocess.check_call(['bash', '-euc', {!r}])\n".format
            script = [
                shell(code) if language == "sh" else code
                for language, code in extract_examples(page)
            ]
            (directory / "_page.py").write_text("\n".join(script), encoding="utf-8")
            runs[page] = (
                directory,
                subprocess.run(
                    [sys.executable, "_page.py"],
                    cwd=directory,
                    env=os.environ | {"PATH": path},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    timeout=1800,
                ),
            )
        return runs[page]

    return run_once


@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=get_page_name)
def test_the_examples_run(run_page, page):
    _, run = run_page(page)
    assert run.returncode == 0, run.stderr[-3000:]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "--report" in str(extract_examples(p))], ids=get_page_name
)
def test_the_reports_work_offline(run_page, browser, page):
    reports = list(run_page(page)[0].rglob("*.html"))
    assert reports
    for report in reports:
        visit = browser.visit(report)
        assert (visit.console, visit.requests) == ([], []), report.name
        assert min(visit.image_widths) > 0, report.name


@pytest.mark.parametrize("group", COMMANDS)
def test_every_kind_of_report_has_an_example(group):
    scripts = (
        code for page in PAGES for language, code in extract_examples(page) if language == "sh"
    )
    shell_code = "\n".join(scripts).replace("\\\n", " ")
    commands = importlib.import_module(f"manywatt.cli.{group}").app.registered_commands
    for command in commands:
        if "report" in inspect.signature(command.callback).parameters:
            name = command.name or command.callback.__name__.replace("_", "-")
            phrase = group if len(commands) == 1 else f"{group} {name}"
            assert re.search(rf"manywatt {phrase} .*--report", shell_code), phrase


@pytest.mark.parametrize("page", PAGES, ids=get_page_name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
