"""These failures are shown as a message, which names the cause and the next step."""

from pipeline.system.redaction import safe


class _Message(Exception):
    """This error hides secrets and control characters, since it quotes users' names and values."""

    def __str__(self) -> str:
        return safe(super().__str__())


class InputError(_Message, ValueError):
    """The usage or the input is bad. A command exits with status 2."""


class JobError(_Message, RuntimeError):
    """A job started and could not finish. A command exits with status 1."""
