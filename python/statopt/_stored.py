"""The envelope of everything that users store: whose state it is, and in which format."""

from collections.abc import Mapping
from typing import Any

FORMAT = 1


def seal(kind: str, **fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, **fields}


def check_seal(kind: str, state: object, *fields: str) -> None:
    """Refuses a state of another class, from a later release, or without one of ``fields``."""
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a dictionary; got {type(state).__name__}")
    if state.get("kind") != kind:
        origin = state.get("kind", "something else")
        raise ValueError(f"state must come from statopt's {kind}; got that of {origin}")
    if state.get("format") != FORMAT:
        raise ValueError(
            f"state must have format {FORMAT}; got {state.get('format')!r}: upgrade statopt"
        )
    if missing := [field for field in fields if field not in state]:
        raise ValueError(f"state must be complete; got one without {', '.join(missing)}")
