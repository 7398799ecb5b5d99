"""The failures that a user is told about in one line."""

from pydantic import ValidationError


class PhyslmError(Exception):
    """A failure whose message is all that the user needs."""

    exit_status = 1


class InputError(PhyslmError):
    """Wrong usage or input."""

    exit_status = 2


class UnsupportedError(InputError):
    """The facts, the model or the network cannot support a task, which is then `not_run`."""


class StoppedError(PhyslmError):
    """The work stopped early, and the same command resumes it."""


def first_problem(error: ValidationError) -> str:
    """Pydantic's report, cut to one line."""
    problem = error.errors(include_url=False)[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}" if place else problem["msg"]
