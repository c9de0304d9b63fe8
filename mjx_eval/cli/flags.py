"""The library's messages name Python arguments, and a command's must name its flags."""

import re


def with_flags(text: str) -> str:
    """`fps=` becomes --fps, `shared=True` --shared, and `engine='native'` --engine native."""

    def flag(argument: re.Match[str]) -> str:
        value = "" if argument[2] == "True" else argument[2].strip("'")
        return f"--{argument[1].replace('_', '-')} {value}".rstrip()

    return re.sub(r"`([a-z_]+)=(|True|'\w+')`", flag, text)
