"""A code is one level whether it comes as the number 2 or as the text "2"."""

from collections.abc import Iterable
from typing import Any

BOOLEANS = {"false": False, "true": True}


def spelt_number(text: str) -> Any:
    """The number or boolean that a file's reader would make of this text, or None."""
    if "_" in text:  # Python alone takes 1_2 for twelve
        return None
    for kind in int, float:  # a float would round a long code
        try:
            return kind(text)
        except ValueError:
            pass
    return BOOLEANS.get(text.lower())


def without_respellings(levels: Iterable[Any]) -> list[Any]:
    """Distinct levels, less any text that spells a number among them."""
    distinct = dict.fromkeys(levels)
    kinds = set(map(type, distinct)) - {type(None)}
    if str not in kinds or len(kinds) == 1:
        return list(distinct)
    numbers = {level for level in distinct if level is not None and not isinstance(level, str)}
    return [
        level
        for level in distinct
        if not isinstance(level, str) or spelt_number(level) not in numbers
    ]
