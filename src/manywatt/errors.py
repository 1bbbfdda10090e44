"""Manywatt's exceptions."""


class ManywattError(Exception):
    """The base class. Its message is written for the user and needs no traceback."""


class InputError(ManywattError, ValueError):
    """A file or an argument is invalid. The message names the location, the cause and the fix."""
