"""JSON that is rendered once, with slots for what differs between nodes and runs."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence

MARK = "@@"


def slot(name: str) -> str:
    """Stands for text inside a string."""
    return f"{MARK}{name}{MARK}"


def more_items(name: str) -> str:
    """As a later item of a list, stands for any number of items, each of which follows a comma."""
    return slot(f"+{name}")


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def items(values: Sequence[object]) -> str:
    """The items of a list, without its brackets."""
    return compact(values)[1:-1]


class Template:
    def __init__(self, text: str) -> None:
        self.parts = re.sub(rf',"{MARK}\+(\w+){MARK}"', slot(r"\1"), text).split(MARK)
        self.names = self.parts[1::2] = [sys.intern(name) for name in self.parts[1::2]]

    def fill(self, values: Mapping[str, str]) -> str:
        parts = self.parts.copy()
        parts[1::2] = map(values.__getitem__, self.names)
        return "".join(parts)
