"""How far a long call has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

CLEAR_LINE = "\r\x1b[K"
_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


@contextmanager
def progress(listener: Callable[[str], object]) -> Iterator[None]:
    """Has the calls inside it give `listener` a line after each step. Otherwise only a terminal is shown those."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _show(text: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(CLEAR_LINE + text, end="", file=sys.stderr, flush=True)


def say(line: str) -> None:
    (_listener.get() or _show)(line)


def end() -> None:
    if _listener.get() is None:
        _show("")
