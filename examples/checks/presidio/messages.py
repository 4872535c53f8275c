"""Which strings of an MCP message are data, and which are the protocol's own."""

from collections.abc import Callable
from typing import TypeAlias

from exact_json import Json, parse, write

Mask: TypeAlias = Callable[[str], str]

# Tags, ids, addresses, schemas and base64. A member that is not named here is masked.
PROTOCOL = {
    *("type", "role", "mode", "level", "status", "resultType", "stopReason", "model", "mimeType"),
    *("id", "toolUseId", "taskId", "elicitationId", "requestState", "nextCursor", "cacheScope"),
    *("uri", "url", "blob", "icons", "annotations", "createdAt", "lastUpdatedAt"),
    *("requestedSchema", "tools", "toolChoice", "modelPreferences", "includeContext"),
}
PROTOCOL_META = ("io.modelcontextprotocol/", "traceparent", "tracestate")


def mask_data(value: Json, mask: Mask) -> Json:
    """A tool's own JSON, in which no key means anything to the protocol."""
    match value:
        case dict():
            return {key: mask_data(it, mask) for key, it in value.items()}
        case list():
            return [mask_data(it, mask) for it in value]
        case str():
            return _mask_text(value, mask)
    return value


def mask_message(value: Json, mask: Mask) -> Json:
    """A result, an error, a question, an answer or a notification, or a part of one."""
    match value:
        case dict():
            return {key: _mask_member(value, key, mask) for key in value}
        case list():
            return [mask_message(it, mask) for it in value]
    return mask_data(value, mask)


def _mask_member(parent: dict[str, Json], key: str, mask: Mask) -> Json:
    match key, value := parent[key]:
        case _ if key in PROTOCOL:
            return value
        case "data", str() if "mimeType" in parent:  # An image or a sound.
            return value
        case "name", _ if "uri" not in parent:  # Of a tool or an argument, and not of a file.
            return value
        case "content", _ if "action" in parent:  # What the user typed into a form.
            return mask_data(value, mask)
        case "_meta", dict(meta):
            return {
                name: it if name.startswith(PROTOCOL_META) else mask_data(it, mask)
                for name, it in meta.items()
            }
        case "content" | "contents" | "messages" | "resource" | "roots" | "argument", _:
            return mask_message(value, mask)
    return mask_data(value, mask)


def _mask_text(text: str, mask: Mask) -> str:
    """Tools often put JSON in a text. Masked as prose, it could lose its quotes."""
    if not text.lstrip().startswith(("{", "[")):
        return mask(text)
    try:
        inner = parse(text)
    except ValueError:
        return mask(text)
    masked = mask_data(inner, mask)
    return text if masked == inner else write(masked)
