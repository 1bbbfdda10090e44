"""Commands, Python functions and tables as simulators."""
