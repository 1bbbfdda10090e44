"""The options that name output files, and the protection that every command runs under."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from manywatt.errors import InputError
from manywatt.files.atomic import check_writable
from manywatt.files.file_types import FileFormat
from manywatt.files.protection import FileGuard, Output, protect_files
from manywatt.files.workbooks import refuse_workbook

OUTPUT_PANEL = "Outputs"
"""The `rich_help_panel` by which an output option is recognized."""

_OUTPUTS_KEY = "manywatt.outputs"
_OVERWRITE_HELP = "Let an output replace an input, or a file of another kind."
_REMEDY = "Choose another name, or give --overwrite."


def define_output_option(
    help: str,
    *names: str,
    formats: Sequence[FileFormat] = (),
    suffixes: Sequence[str] = (),
    is_resumable: bool = False,
) -> Any:
    """Return an option that names a file to write, for use in `Annotated[Path, ...]`.

    Args:
        help: The option's help text.
        names: The option's names, by default `--out`.
        formats: What the command may write. An existing file of another format is then refused
            before the work, and not only when the output is complete.
        suffixes: If given, the file name must end in one of them.
        is_resumable: Whether the command reads its own earlier output there.
    """
    names = names or ("--out",)

    def validate_output(context: typer.Context, path: Path | None) -> Path | None:
        if path is not None:
            if suffixes and path.suffix.lower() not in suffixes:
                expected = " or ".join(suffixes)
                raise InputError(f"{path}: the name given to {names[0]} must end in {expected}.")
            refuse_workbook(path)
            check_writable(path)
            context.meta.setdefault(_OUTPUTS_KEY, []).append(Output(path, formats, is_resumable))
        return path

    return typer.Option(
        *names,
        callback=validate_output,
        metavar=f"FILE{suffixes[0] if suffixes else ''}",
        help=help,
        rich_help_panel=OUTPUT_PANEL,
    )


def is_output_option(parameter: Any) -> bool:
    """Whether a command's `parameter` names an output file or directory."""
    return parameter.rich_help_panel == OUTPUT_PANEL or "--out" in parameter.opts


class GuardedCommand(TyperCommand):
    """A command that has `--overwrite`, and without it replaces only its own earlier outputs."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._declares_overwrite = any(parameter.name == "overwrite" for parameter in self.params)
        if not self._declares_overwrite:
            option = _build_overwrite_option()
            option.hidden = not any(map(is_output_option, self.params))
            self.params.append(option)

    def invoke(self, ctx: Any) -> Any:
        overwrite = ctx.params["overwrite"]
        if not self._declares_overwrite:
            del ctx.params["overwrite"]
        # All of `graph generate` counts as one command.
        command = " ".join(ctx.command_path.split()[1:3])
        guard = FileGuard(command, overwrite=overwrite, remedy=_REMEDY)
        for parameter in self.params:
            value = None if is_output_option(parameter) else ctx.params.get(parameter.name)
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, Path):
                    guard.record_read(item)
        for output in ctx.meta.get(_OUTPUTS_KEY, ()):
            guard.declare_output(output)
        with protect_files(guard):
            return super().invoke(ctx)


def _build_overwrite_option() -> Any:
    """Build `--overwrite` from a stub command, as Typer derives options from signatures."""
    app = typer.Typer(add_completion=False)

    @app.command()
    def declare_option(
        overwrite: Annotated[bool, typer.Option("--overwrite", help=_OVERWRITE_HELP)] = False,
    ) -> None: ...

    return typer.main.get_command(app).params[0]
