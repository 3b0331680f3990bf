"""The two ways in which a command ends early. Anything else is a bug and keeps its traceback."""


class InputError(ValueError):
    """The user's usage, config, file or message is wrong. The text names the place and the cause. Exit status 2."""


class RunError(RuntimeError):
    """The input was fine, but the work could not be done: no broker, a damaged database. Exit status 1."""
