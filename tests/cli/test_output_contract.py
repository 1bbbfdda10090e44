"""No command replaces one of its inputs or a foreign file, and each may rewrite its own output."""

import contextlib
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

from manywatt.cli.main import COMMANDS, build_app
from manywatt.cli.outputs import GuardedCommand, is_output_option
from manywatt.thermal.hotspot import OUTPUT_OPTIONS
from tests.cli.samples import INPUT_FILES, INPUT_OPTIONS, SAMPLES
from tests.commands import invoke_command

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTES = b"My notes\nfrom Monday\n"
# Foreign files in the format that the suffix suggests. The other suffixes get `NOTES`.
FOREIGN_CONTENTS = {
    ".csv": b"sensor,reading\nleft,3\n",
    ".html": b"<!doctype html>\n<title>My page</title>\n",
    ".json": b'{"name": "workflow", "tasks": []}',
    ".steady": (EXAMPLES / "quad.flp").read_bytes(),
    ".ttrace": (EXAMPLES / "quad.ptrace").read_bytes(),
}


def find_commands(group, prefix=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from find_commands(command, (*prefix, name))
        else:
            yield (*prefix, name), command


CLI_COMMANDS = {
    path: command
    for name in COMMANDS
    for path, command in find_commands(typer.main.get_command(build_app(name)))
}


def get_command_path(sample):
    return next(path for path in CLI_COMMANDS if tuple(sample[: len(path)]) == path)


def get_output_options(command_path):
    if command_path == ("hotspot",):  # which parses HotSpot's options itself
        return [[f"-{name}"] for name in OUTPUT_OPTIONS]
    return [option.opts for option in CLI_COMMANDS[command_path].params if is_output_option(option)]


def get_output_indices(sample):
    names = {*names for names in get_output_options(get_command_path(sample))}
    return [index + 1 for index, argument in enumerate(sample) if argument in names]


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def select_output(sample, output_index):
    """Drop the other optional outputs, since reports are slow to render."""
    command = CLI_COMMANDS[get_command_path(sample)]
    required = {*option.opts for option in command.params if option.required}
    others = {
        index
        for index in get_output_indices(sample)
        if index != output_index and sample[index - 1] not in required
    }
    return [argument for index, argument in enumerate(sample) if not {index, index + 1} & others]


def run_sample(sample):
    result = invoke_command(*sample)
    assert result.exit_code in (0, 3), result.stderr


def create_inputs(sample):
    """Run the earlier samples whose outputs `sample` reads."""
    arguments = {Path(argument).parts[0] for argument in sample}
    for earlier in SAMPLES[: SAMPLES.index(sample)]:
        for index in get_output_indices(earlier):
            if earlier[index] in arguments and not Path(earlier[index]).exists():
                create_inputs(earlier)
                run_sample(select_output(earlier, index))


@contextlib.contextmanager
def record_opened_files():
    opened, open_file = set(), io.open

    def open_and_record(file, *arguments, **options):
        if not isinstance(file, int):
            opened.add(Path(file).resolve())
        return open_file(file, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("io.open", open_and_record)
        patch.setattr("builtins.open", open_and_record)
        yield opened


def assert_refused(arguments, directory):
    before = read_tree(directory)
    result = invoke_command(*arguments)
    assert (result.exit_code, result.stderr[:6]) == (2, "Error:"), arguments
    assert [path for path, content in before.items() if path.read_bytes() != content] == []


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The inputs that no sample writes."""
    directory = tmp_path_factory.mktemp("inputs")
    shutil.copytree(EXAMPLES, directory / "examples")
    for name, text in INPUT_FILES.items():
        (directory / name).write_text(text)
    rows, columns = np.mgrid[:12, :16]
    image_k = 330 + np.cos(np.pi * (rows + 0.5) / 12) * np.cos(np.pi * columns / 16)
    np.save(directory / "image.npy", image_k)
    np.save(directory / "small-maps.npy", np.random.default_rng(0).random((12, 4, 4)))
    return directory


@pytest.fixture
def directory(sample, input_directory, tmp_path, monkeypatch):
    """A working directory with the inputs of `sample`, and without its outputs."""
    if "gan" in sample:
        pytest.importorskip("torch")
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    create_inputs(sample)
    return tmp_path.resolve()


@pytest.mark.parametrize("command_path", CLI_COMMANDS, ids=" ".join)
def test_every_command_and_output_option_has_a_sample(command_path):
    command = CLI_COMMANDS[command_path]
    assert isinstance(command, GuardedCommand)
    sampled = {*sample for sample in SAMPLES if get_command_path(sample) == command_path}
    unsampled = [names for names in get_output_options(command_path) if sampled.isdisjoint(names)]
    assert sampled, "add an invocation to tests/cli/samples.py"
    assert not unsampled, "add these options to tests/cli/samples.py"
    other_paths = {
        option.opts[0]
        for option in command.params
        if option.opts[0].startswith("-") and "Path" in str(option.type_descriptor.annotation)
        if not is_output_option(option)
    }
    assert other_paths <= INPUT_OPTIONS, "use define_output_option, or add it to INPUT_OPTIONS"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: " ".join(get_command_path(sample)))
def test_a_command_replaces_only_its_own_outputs(directory, sample):
    indices, before = get_output_indices(sample), read_tree(directory)
    output_prefixes = tuple(str(directory / Path(sample[index]).stem) for index in indices)
    with record_opened_files() as opened:
        run_sample(sample)
    written = {path for path, data in read_tree(directory).items() if before.get(path) != data}
    assert [path for path in written if not str(path).startswith(output_prefixes)] == []
    assert bool(written) == bool(indices)
    inputs = opened & before.keys() - written
    assert inputs or sample[1] in ("generate", "simulate", "list")
    for index in indices[:1]:
        # `powermap simulate` replaces a data set only on request, even its own.
        run_sample(select_output(sample, index) + ["--overwrite"] * (sample[1] == "simulate"))

    for index in indices:
        arguments, output = select_output(sample, index), Path(sample[index])
        foreign = output if output.is_dir() else output.with_stem("foreign")
        for path in read_tree(output) if output.is_dir() else [foreign]:
            path.write_bytes(FOREIGN_CONTENTS.get(foreign.suffix, NOTES))
        for path in (*inputs, foreign):
            assert_refused(
                [path if argument == sample[index] else argument for argument in arguments],
                directory,
            )
