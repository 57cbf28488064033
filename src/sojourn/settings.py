"""Checking settings against their declared types, with errors that name the setting."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from sojourn.errors import ModelError, suggestion

Kind = TypeVar("Kind")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, repr_omit_defaults=True):
    """An immutable group of settings. Check values in `__post_init__`, raising `ModelError`."""


class Choice(Settings, frozen=True, tag_field="kind", tag=True):
    """One of several alternatives, which a model file names by `kind`."""


def plain(value: Any) -> Any:
    """Settings as the dicts, lists and numbers that a file can hold."""
    return msgspec.to_builtins(value, enc_hook=_plain_leaf, str_keys=True)


def checked(value: Any, kind: type[Kind], name: str) -> Kind:
    """Build a `kind` from settings or their plain form. `name` is the setting that holds it."""
    try:
        return msgspec.convert(plain(value), kind)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, ModelError):
            raise error.__cause__ from None
        cause, _, path = str(error).partition(" - at `$")
        where = name + re.sub(r"\[(\d+)\]", lambda index: f" (number {int(index[1]) + 1})", path.rstrip("`"))
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            keys = _keys(msgspec.inspect.type_info(kind))
            cause = f'there is no setting "{unknown[1]}". {suggestion(unknown[1], keys, "settings")}'
        elif choices := list(_choices(msgspec.inspect.type_info(kind), path.endswith("kind`") or "`kind`" in cause)):
            cause += f". The choices are {', '.join(choices)}."
        raise ModelError(f"In {where}: {cause}") from None


def names_in(setting: str | list[str] | None) -> list[str]:
    return [setting] if isinstance(setting, str) else list(setting or [])


def _plain_leaf(value: Any) -> Any:
    if isinstance(value, range):
        return list(value)
    for method in ("tolist", "to_list", "__fspath__"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise ModelError(f"A setting cannot be a {type(value).__name__}. Use numbers, text, lists and sojourn's classes.")


def _types(info: Any) -> Iterator[Any]:
    """A type and all those inside it."""
    yield info
    inner = [*getattr(info, "types", ()), *(field.type for field in getattr(info, "fields", ()))]
    for each in [*inner, getattr(info, "item_type", None)]:
        if each is not None:
            yield from _types(each)


def _keys(info: Any) -> list[str]:
    return [field.name for each in _types(info) for field in getattr(each, "fields", ())]


def _choices(info: Any, of_kind: bool) -> Iterator[str]:
    if of_kind:
        yield from dict.fromkeys(each.tag for each in _types(info) if getattr(each, "tag", None))
    elif isinstance(info, msgspec.inspect.LiteralType):
        yield from (f'"{value}"' for value in info.values)
