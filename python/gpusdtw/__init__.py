"""Loads signals into PostgreSQL, and searches them with the gpusdtw extension.

db = gpusdtw.local("lab")  # or gpusdtw.connect("dbname=lab")
db.load("ecg", {"119": samples})
db.plot(db.search(beat, "ecg", k=5))
"""

from gpusdtw.database import Database, connect, local
from gpusdtw.errors import Error, ExtensionError, InputError, LocalError, MissingExtraError, Notice
from gpusdtw.formats import read
from gpusdtw.formats.base import Series
from gpusdtw.loader import Loaded
from gpusdtw.session import VERSION

__version__ = VERSION
__all__ = [
    "Database",
    "Error",
    "ExtensionError",
    "InputError",
    "Loaded",
    "LocalError",
    "MissingExtraError",
    "Notice",
    "Series",
    "connect",
    "local",
    "read",
]
