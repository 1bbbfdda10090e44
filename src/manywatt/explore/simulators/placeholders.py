"""`{name}` in a command or a template. A value is inserted once, as text, and never expanded."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePath

from manywatt.errors import InputError
from manywatt.explore.parameters import ListParameter, Parameter, Value, format_value

DIRECTORY_PLACEHOLDERS = ("study_directory", "run_directory")

_PLACEHOLDER = re.compile(r"\{(\{[^{}]*\})\}|\{([^{}]*)\}")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh")
_SHELL_SYNTAX = re.compile(r"""[;&|$`<>()\\'"\n]""")


def find_placeholders(text: str) -> set[str]:
    return {name for _, name in _PLACEHOLDER.findall(text) if name}


def fill_argument(argument: str, values: Mapping[str, Value]) -> str:
    """Substitute `values` for the placeholders in `argument`. `{{word}}` becomes `{word}`."""
    return _PLACEHOLDER.sub(lambda match: match[1] or _format_match(match, values), argument)


def fill_template(template: str, values: Mapping[str, Value]) -> str:
    """Substitute `values` in `template`. `{{name}}` is unescaped only for names in `values`."""

    def replace_match(match: re.Match[str]) -> str:
        return match[1] if match[1] and match[1][1:-1] in values else _format_match(match, values)

    return _PLACEHOLDER.sub(replace_match, template)


def check_placeholders(text: str, parameters: Collection[str], subject: str) -> None:
    """Refuse a placeholder that seems to be a mistyped parameter. `subject` names the text."""
    for name in sorted(find_placeholders(text) - {*parameters, *DIRECTORY_PLACEHOLDERS}):
        if _is_mistyped(name, text, parameters):
            similar_names = difflib.get_close_matches(name, parameters, n=8, cutoff=0)
            hint = " Double the braces to pass them on." if subject == "the command" else ""
            raise InputError(
                f"{subject} has {{{name}}}, but the parameters are "
                f"{', '.join(similar_names)}.{hint}"
            )


def check_shell_script(command: Sequence[str], parameters: Mapping[str, Parameter]) -> None:
    """Raise `InputError` if `command` would put shell syntax from `parameters` in `sh -c`."""
    for index, option in enumerate(command[:-1]):
        has_shell = any(PurePath(argument).name in _SHELLS for argument in command[:index])
        if not (has_shell and re.fullmatch(r"-[a-z]*c", option)):
            continue
        for name in sorted(find_placeholders(command[index + 1])):
            parameter = parameters.get(name)
            for value in parameter.values if isinstance(parameter, ListParameter) else ():
                if _SHELL_SYNTAX.search(str(value)):
                    raise InputError(
                        f"the shell would interpret the value {value!r:.60} of {name}. Pass it as "
                        f"""an argument: ["sh", "-c", '... "$1" ...', "sh", "{{{name}}}"]."""
                    )


def _format_match(match: re.Match[str], values: Mapping[str, Value]) -> str:
    return format_value(values[match[2]]) if match[2] in values else match[0]


def _is_mistyped(name: str, text: str, parameters: Collection[str]) -> bool:
    """Return whether the placeholder `name` in `text` looks like a misspelt parameter."""
    stem = name.partition(":")[0]  # without a format, as in {unroll:03d}
    if stem.isidentifier() and not re.search(r"\s", text):
        return True
    lowercase_names = [parameter.lower() for parameter in parameters]
    is_similar = bool(difflib.get_close_matches(name.strip().lower(), lowercase_names, cutoff=0.85))
    has_format = stem in parameters and re.fullmatch(r"[^:]*:[<>^+\d.]*[deEfgsx]", name)
    return bool(is_similar or has_format) and f"${{{name}}}" not in text
