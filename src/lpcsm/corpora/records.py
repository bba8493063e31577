"""The text of a record: one of its fields, or its chat messages written out."""

from collections.abc import Collection
from typing import Any

from lpcsm.errors import InputError

CHAT_FIELDS = ("messages", "conversations", "conversation")


def choose_field(names: Collection[str], field: str, place: str) -> str:
    """Under the default `text_field`, a record with no `text` may be a chat."""
    for wanted in (field, *CHAT_FIELDS * (field == "text")):
        if wanted in names:
            return wanted
    raise InputError(f"{place}: no field {field!r} among {sorted(names)}; set `text_field`")


def text_of(record: Any, field: str, place: str) -> str:
    if isinstance(record, dict):
        record = record[field := choose_field(record, field, place)]
    if record is None or isinstance(record, str):
        return record or ""
    if isinstance(record, list) and all(map(is_message, record)):
        return "\n\n".join(_turn(message, place) for message in record)
    raise InputError(f"{place}: the field {field!r} is not text or a list of chat messages")


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or {"from", "value"} <= value.keys())


def _turn(message: dict[str, Any], place: str) -> str:
    """`role: content`. Of content in parts, those that are text."""
    content = message.get("content", message.get("value", message.get("text")))
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        content = "\n".join(part for part in parts if isinstance(part, str))
    if not isinstance(content, str | None) or (content is None and not _may_be_silent(message)):
        raise InputError(f"{place}: a chat message has no text under `content` or `value`")
    return f"{message.get('role') or message.get('from')}: {content or ''}"


def _may_be_silent(message: dict[str, Any]) -> bool:
    return bool({"content", "value", "tool_calls", "function_call"} & message.keys())
