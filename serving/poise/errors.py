"""Every error that Poise raises on purpose. Each message names the cause and the way out."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class PoiseError(Exception):
    """The root of the tree."""


class UsageError(PoiseError):
    """A setting or an option is wrong, and nothing was started."""


class PolicyError(PoiseError):
    """A policy file or a checkpoint cannot be used."""


class EnvError(PoiseError):
    """An environment cannot be made, is of a kind that Poise cannot learn, or misbehaved."""


class ServiceError(PoiseError):
    """The service could not be reached, or did not answer as Poise does."""


class RequestError(PoiseError):
    """A request was refused. `code` is the one in the service's reply."""

    def __init__(self, message: str, code: str = "bad_request") -> None:
        super().__init__(message)
        self.code = code


def did_you_mean(name: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" (did you mean {nearest[0]!r}?)" if nearest else ""


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise PoiseError(
            f"{purpose} needs {error.name}; in Poise's folder, run: pip install '.[{extra}]'"
        ) from None
