"""JSON whose numbers keep their digits, so that a rewrite changes nothing but strings."""

import json
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Number:
    text: str


Json: TypeAlias = "dict[str, Json] | list[Json] | str | Number | bool | None"


def parse(text: str | bytes) -> Json:
    """Raises ValueError for what isn't JSON, and for an object that has a key twice."""
    value: Json = json.loads(text, parse_int=Number, parse_float=Number, object_pairs_hook=_object)
    return value


def write(value: Json) -> str:
    match value:
        case Number():
            return value.text
        case list():
            return "[" + ",".join(map(write, value)) + "]"
        case dict():
            return "{" + ",".join(f"{write(key)}:{write(it)}" for key, it in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _object(members: list[tuple[str, Json]]) -> dict[str, Json]:
    found = dict(members)
    if len(found) < len(members):
        raise ValueError("an object has a key twice")
    return found
