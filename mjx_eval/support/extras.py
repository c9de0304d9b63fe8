"""Import a library that only an extra installs."""

import importlib
from typing import Any

from mjx_eval.support.errors import InputError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}; install mjx-eval with its `{extra}` extra:"
            f' pip install ".[{extra}]" in a clone'
        ) from error
