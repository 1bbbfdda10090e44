"""A command as a simulator: its arguments, its input files and its metrics."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from manywatt.errors import InputError
from manywatt.explore.outcomes import Fidelity, Outcome
from manywatt.explore.parameters import Design, Parameter
from manywatt.explore.simulators import placeholders
from manywatt.explore.simulators.output import extract_metrics, parse_last_line
from manywatt.explore.simulators.workspace import Workspace
from manywatt.explore.study import STREAM_FILES, Simulator
from manywatt.files.text import read_bytes

_TIMESTAMP_RESOLUTION_S = 0.02


class CommandEvaluator:
    """With `templates`, a run's working directory is its own, and otherwise the study's."""

    def __init__(
        self,
        simulator: Simulator,
        fidelity: Fidelity,
        parameters: Mapping[str, Parameter],
        workspace: Workspace,
    ) -> None:
        self._simulator, self._fidelity, self._workspace = simulator, fidelity, workspace
        self._command = simulator.command or ()
        self._directory = workspace.study_directory.absolute()
        self._templates = read_templates(simulator, workspace)
        files = [rule.file for rule in simulator.metrics.values() if rule.file is not None]
        for argument in (*self._command, *files):
            placeholders.check_placeholders(argument, parameters, "the command")
        for name, template in self._templates.items():
            placeholders.check_placeholders(f"{template}\n", parameters, f"the template of {name}")
        placeholders.check_shell_script(self._command, parameters)
        program = self._command[0]
        is_fixed = "{" not in program and not self._is_generated(program)
        if is_fixed and not shutil.which(self._directory / program if "/" in program else program):
            raise InputError(f"the program {program!r} does not exist or is not executable.")
        for file in files if workspace.workers > 1 and simulator.templates is None else ():
            used_names = placeholders.find_placeholders(file)
            if "run_directory" not in used_names and not used_names >= parameters.keys():
                raise InputError(
                    f"parallel runs would all write {file}. Add templates = {{}} to give each run "
                    "a working directory of its own."
                )

    def __call__(self, design: Design) -> Outcome:
        simulator, workspace = self._simulator, self._workspace
        run_directory = workspace.create_run_directory(self._fidelity)
        cwd = self._directory if simulator.templates is None else run_directory
        values = _add_directories(design, workspace, run_directory)
        self._write_inputs(run_directory, values)
        program, *arguments = (
            placeholders.fill_argument(argument, values) for argument in self._command
        )
        if "/" in program and not self._is_generated(program):
            program = str(self._directory / program)
        paths = _locate_metric_files(simulator, values, cwd, run_directory)
        # In a shared directory, a file that this run leaves unchanged is an earlier run's.
        initial_versions = {name: _get_version(path) for name, path in paths.items()}
        if any(initial_versions.values()):
            time.sleep(_TIMESTAMP_RESOLUTION_S)  # or a rewritten file could keep its timestamp
        outcome = workspace.run_command(
            [program, *arguments], cwd, run_directory, simulator.timeout_s
        )
        if outcome is None and simulator.metrics:
            written_paths = {
                n: path if _get_version(path) != initial_versions[n] else None
                for n, path in paths.items()
            }
            outcome = extract_metrics(simulator.metrics, written_paths, run_directory)
        outcome = outcome or parse_last_line(run_directory)
        uses_files = simulator.templates is not None or bool(simulator.metrics)
        keep = uses_files or bool(outcome.failure) or len(list(run_directory.iterdir())) > 2
        return workspace.finish_run(outcome, run_directory, keep=keep)

    def _is_generated(self, program: str) -> bool:
        return "/" in program and Path(program) in map(Path, self._templates)

    def _write_inputs(self, run_directory: Path, values: Design) -> None:
        for name, source in (self._simulator.templates or {}).items():
            path = run_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            text = placeholders.fill_template(self._templates[name], values)
            path.write_bytes(text.encode(errors="surrogateescape"))
            if os.access(self._directory / source, os.X_OK):
                path.chmod(path.stat().st_mode | 0o100)


def read_templates(simulator: Simulator, workspace: Workspace) -> dict[str, str]:
    """Return the text of each template of `simulator`, decoded losslessly, by file name."""
    return {
        name: read_bytes(workspace.study_directory / source).decode(errors="surrogateescape")
        for name, source in (simulator.templates or {}).items()
    }


def find_used_names(simulator: Simulator, workspace: Workspace) -> set[str]:
    """Return the placeholder names in the command and the templates of `simulator`."""
    texts = (*(simulator.command or ()), *read_templates(simulator, workspace).values())
    return {*placeholders.find_placeholders(text) for text in texts}


def reread_metrics(
    simulator: Simulator, workspace: Workspace, design: Design, directory_name: str
) -> Outcome | None:
    """Reparse the run in `directory_name`, or return None if its files are unavailable."""
    if workspace.runs_directory is None or not simulator.metrics:
        return None
    run_directory = (workspace.runs_directory / directory_name).absolute()
    cwd = workspace.study_directory if simulator.templates is None else run_directory
    values = _add_directories(design, workspace, run_directory)
    paths = _locate_metric_files(simulator, values, cwd, run_directory)
    if not (
        run_directory.is_dir()
        and all(path.is_relative_to(run_directory) for path in paths.values())
    ):
        return None
    outcome = extract_metrics(simulator.metrics, paths, run_directory)
    return workspace.finish_run(outcome, run_directory, keep=True)


def _add_directories(design: Design, workspace: Workspace, run_directory: Path) -> Design:
    directories = map(str, (workspace.study_directory.absolute(), run_directory))
    return {**dict(zip(placeholders.DIRECTORY_PLACEHOLDERS, directories, strict=True)), **design}


def _locate_metric_files(
    simulator: Simulator, values: Design, cwd: Path, run_directory: Path
) -> dict[str, Path]:
    return {
        name: run_directory / STREAM_FILES[rule.stream or "stdout"]
        if rule.file is None
        else cwd / placeholders.fill_argument(rule.file, values)
        for name, rule in simulator.metrics.items()
    }


def _get_version(path: Path) -> tuple[int, int, int] | None:
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_ctime_ns, status.st_size
