"""Failures that are shown as a message, not a traceback. Each names its cause and the next step."""

from pipeline.system.redaction import printable


class _Message(Exception):
    """It quotes users' names and values, which a program may print as they are."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(_Message, ValueError):
    """Bad usage or bad input: exit status 2."""


class JobError(_Message, RuntimeError):
    """A job that started and could not finish: exit status 1."""


class OutOfMemory(JobError):
    """Raised on a worker. The runner adds the step, and the settings that would help."""
