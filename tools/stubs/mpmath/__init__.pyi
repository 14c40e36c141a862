"""mpmath ships no types. Its numbers pass through generic code, so every name is left open."""

from typing import Any

def __getattr__(name: str) -> Any: ...
