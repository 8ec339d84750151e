"""What the package raises and warns of. The server's own errors stay psycopg's."""

import contextlib
import inspect
import os
import warnings


class Error(Exception):
    """The base of the package's exceptions."""


class InputError(Error, ValueError):
    """A file, an array or an argument cannot be used as it is. The message says what to change."""


class ManyColumnsError(InputError):
    """A table has several columns of numbers, and nothing says which of them to load."""


class MissingExtraError(Error, ImportError):
    """A library that is needed is not installed. `name` is its name."""


class ArgumentError(Error, TypeError):
    """A function of the extension does not take an argument that it was passed."""


class ExtensionError(Error):
    """The database lacks the extension, or has a version that is older than this package."""


class LocalError(Error):
    """A private cluster cannot be started. The message says what to install or change."""


class Notice(UserWarning):
    """A NOTICE or a WARNING from the server, or a doubt about data that was loaded all the same."""


def warn(message: str) -> None:
    """Gives a Notice at the line of the user's program that called the package."""
    ours = (os.path.dirname(__file__) + os.sep, contextlib.__file__)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)
