"""Every stored format has a version, and every later mjx-eval reads it."""

from mjx_eval.support.errors import InputError


def check_version(found: object, newest: int, file: object) -> None:
    if found not in range(1, newest + 1):
        raise InputError(
            f"{file} has format version {found}, and this mjx-eval reads up to {newest}; upgrade it"
        )
