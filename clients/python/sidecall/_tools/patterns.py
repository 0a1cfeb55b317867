"""Whether a pattern of pydantic's can stand in a JSON Schema, where patterns are ECMA-262's."""

from __future__ import annotations

import re

_FLAG_LETTERS = {re.I: "i", re.M: "m", re.S: "s", re.X: "x", re.A: "a"}

# The syntax that the sidecar reads as pydantic's two engines do. It lacks \w, \d and \s, which
# know only ASCII in a schema, and so would refuse "José". Compiled on first use, by `re`'s cache.
_ESCAPE = r"\\(?:[nrtfv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[pP]\{\w+\}|(?![<>])[ -/:-@\[-`{-~])"
_SHARED_SYNTAX = rf"""(?x)
    (?:\(\?i\))?
    (?:
        {_ESCAPE} | \\[bBAz] | \\[1-9](?!\d)
      | \[ (?:\^|(?!\^)) (?: {_ESCAPE} | (?!&&|--|~~)[^\\\[\]] )+ \]
      | \( (?: \?(?:[:=!]|<[=!]|P?<\w+>) | (?!\?) )
      | (?: [*+?] | \{{\d+(?:,\d*)?\}} ) (?!\+)
      | [^\\\[(*+?{{]
    )*
"""


def source(pattern: str | re.Pattern[str]) -> str:
    """The pattern's text, with the flags that it was compiled with written into it."""
    if isinstance(pattern, str):
        return pattern
    inline = re.match(r"\(\?([a-z]+)\)", pattern.pattern)
    written = inline[1] if inline else ""
    flags = (letter for flag, letter in _FLAG_LETTERS.items() if pattern.flags & flag)
    letters = "".join(letter for letter in flags if letter not in written)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern


def fits_a_schema(pattern: str | re.Pattern[str]) -> bool:
    """Whether the text that pydantic writes into a schema takes what the pattern takes."""
    text = source(pattern)
    if not isinstance(pattern, str) and text != pattern.pattern:
        return False
    if r"\n" in text and re.search(r"(?<!\\)\.", text):  # in a schema, "." refuses CRLF's "\r"
        return False
    return re.fullmatch(_SHARED_SYNTAX, text) is not None
