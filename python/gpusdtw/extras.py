"""Libraries that only some users need, which are imported on first use."""

import importlib
from typing import Any

from gpusdtw.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    library = module.partition(".")[0]
    try:
        importlib.import_module(library)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {library}. To install it, run: pip install "gpusdtw[{extra}]"',
            name=library,
        ) from error
    return importlib.import_module(module)
