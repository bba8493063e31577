"""The error that users can put right themselves."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Bad params, text or files. The message names the cause."""


@contextmanager
def exit_with_message() -> Iterator[None]:
    """End a command with the error's message in place of a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
