"""Loads signals into PostgreSQL, and searches them with the gpusdtw extension.

db = gpusdtw.connect("dbname=lab")
db.load("ecg", {"119": samples})
db.plot(db.search(beat, "ecg", k=5))
"""

from gpusdtw.database import Database, connect
from gpusdtw.errors import Error, ExtensionError, InputError, MissingExtraError, Notice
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
    "MissingExtraError",
    "Notice",
    "Series",
    "connect",
    "read",
]
