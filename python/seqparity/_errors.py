from collections.abc import Collection


class Error(ValueError):
    """Bad input. The message names the thing, what was expected and what was found."""

    __module__ = "seqparity"


class Unsupported(Exception):
    """Raised by a kernel for a case that it does not take. The case is skipped, with this as the reason."""

    __module__ = "seqparity"


class FellBack(Error):
    """Other code would answer in place of that under test. The message says why, and what to do.

    The case is skipped, and the run is undecided at best.
    """


def one_of(what: str, value: str, known: Collection[str]) -> str:
    if value not in known:
        raise Error(f"{what} must be one of {', '.join(known)}, but is {value!r}")
    return value
