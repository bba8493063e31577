"""The error that users can put right themselves."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper


class InputError(Exception):
    """Bad params, text or files. The message names the cause."""


class Diverged(InputError):
    """A loss was not finite. That ends a run, but a sweep only passes over the value it tried."""


@contextmanager
def exit_with_message() -> Iterator[None]:
    """End a command with the error's message in place of a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):  # A terminal may lack a character that we print.
        sys.stdout.reconfigure(errors="replace")
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
