"""Sizes in bytes, as users write and read them."""

import re
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Sizes:
    first: int
    last: int
    factor: int

    def flags(self) -> list[str]:
        return ["-b", str(self.first), "-e", str(self.last), "-f", str(self.factor)]


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]+)([KMG]?)", text.upper())
    if match is None or int(match[1]) == 0:
        raise ValueError(f'"{text}" is not a size such as 8, 64K or 1M')
    return int(match[1]) * {"": 1, "K": KIB, "M": MIB, "G": GIB}[match[2]]


def parse_sizes(text: str) -> Sizes:
    """FIRST[:LAST[:FACTOR]]"""
    parts = text.split(":")
    if len(parts) > 3:
        raise ValueError(f'"{text}" is not FIRST[:LAST[:FACTOR]]')
    first = parse_bytes(parts[0])
    last = parse_bytes(parts[1]) if len(parts) > 1 else first
    factor = parts[2] if len(parts) > 2 else "2"
    if first > last:
        raise ValueError(f"the first size, {parts[0]}, is larger than the last, {parts[1]}")
    if not factor.isdecimal() or int(factor) < 2:
        raise ValueError(f'the factor "{factor}" is not a whole number from 2 up')
    return Sizes(first, last, int(factor))


def describe_bytes(size: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if abs(size) >= unit:
            return f"{round(size / unit, 1):g} {name}"
    return f"{size:g} B"
