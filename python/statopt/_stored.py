"""The envelope of everything that users store: whose state it is, and in which format."""

import math
from collections.abc import Mapping
from typing import Any

FORMAT = 1


def seal(kind: str, **fields: Any) -> dict[str, Any]:
    return {"format": FORMAT, "kind": kind, **fields}


def check_seal(kind: str, state: object, *fields: str) -> None:
    """Refuses a state of another class, from a later release, or without one of ``fields``."""
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a dictionary; got {type(state).__name__}")
    origin, version = state.get("kind", "something else"), state.get("format")
    if not isinstance(origin, str) or origin != kind:
        raise ValueError(f"state must come from statopt's {kind}; got that of {origin}")
    if type(version) is not int or version != FORMAT:
        raise ValueError(f"state must have format {FORMAT}; got {version!r}: upgrade statopt")
    check_fields(state, **dict.fromkeys(fields, object))


def check_fields(state: object, /, **kinds: Any) -> None:
    """Refuses a part of a state unless it is a dictionary with these keys and types of value."""
    if not isinstance(state, Mapping):
        raise TypeError(f"state must have a dictionary for its {', '.join(kinds)}; got {state!r}")
    if missing := [key for key in kinds if key not in state]:
        raise ValueError(f"state must be complete; got one without {', '.join(missing)}")
    for key, kind in kinds.items():
        check_kind(key, state[key], kind)


def check_kind(name: object, value: object, kind: Any) -> None:
    if not isinstance(value, kind):
        wanted, found = getattr(kind, "__name__", kind), type(value).__name__
        raise TypeError(f"state must have {name} of type {wanted}; got {found}")


def check_size(name: str, value: Any) -> None:
    check_kind(name, value, float | int)
    if not 0 <= value < math.inf:
        raise ValueError(f"state must have {name} non-negative and finite; got {value}")
