"""Numbers and names as a sentence has them."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    """The noun agrees with its number.

    >>> count(1, "stay"), count(1_200, "stay")
    ('1 stay', '1,200 stays')
    """
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """The first few, in a phrase.

    >>> listed("a"), listed("abc"), listed("abcdefg")
    ('a', 'a, b and c', 'a, b, c, d and 3 more')
    """
    *first, last = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(first)} and {last}" if first else last
