"""The errors that users are meant to read."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


class Refusal(Exception):
    """The work can't be done or can't be trusted. Commands print the message alone and exit non-zero."""


class NodeFault(Refusal):
    """This node can't do the work now, but another node, or another try, might."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


@contextmanager
def refusing(opening: str, *errors: type[Exception], advice: str = "", kind: type[Refusal] = Refusal) -> Iterator[None]:
    """Turns those errors, by default the system's, into a refusal that reads "OPENING: CAUSE. ADVICE"."""
    try:
        yield
    except errors or OSError as error:  # noqa: B030
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise kind(f"{opening}: {cause}. {advice}".rstrip()) from error


def require_known(key: str, names: Iterable[str], known: Collection[str]) -> None:
    """Refuses the first of `names`, given for the setting `key`, that isn't in `known`."""
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise Refusal(f"{key}: {name!r} is unknown.{hint} Choose from: {', '.join(known)}.")
