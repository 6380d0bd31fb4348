import importlib
from collections.abc import Collection
from typing import Any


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


def one_line(error: BaseException) -> str:
    try:
        words = " ".join(str(error).encode(errors="replace").decode().split())
    except (Exception, SystemExit):
        return ""
    return words if len(words) <= 400 else f"{words[:200]} ... {words[-200:]}"


def needed(module: str, extra: str, purpose: str) -> Any:
    """Imports a module that may lack what it depends on."""
    try:
        return importlib.import_module(module, __package__)
    except ImportError as error:
        raise Error(
            f"{purpose} needs seqparity's extra [{extra}], as in pip install '.[{extra}]': {one_line(error)}"
        ) from error
