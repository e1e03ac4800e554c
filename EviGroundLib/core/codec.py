"""Converts dataclasses to and from JSON values."""

import dataclasses
import functools
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

MAX_MAGNITUDE = 1e15


@dataclass(frozen=True)
class RecordSchema:
    """How a dataclass is stored, where that differs from one key for each field under the field's name."""

    keys: Mapping[str, str] = field(default_factory=dict)
    """The stored key of each renamed field."""
    inline_fields: tuple[str, ...] = ()
    """Fields whose own keys stand among the keys of this record."""
    subtypes: Mapping[str, type] = field(default_factory=dict)
    """The subclass to build when a key is present."""


Schema = Mapping[type, RecordSchema]
DEFAULT_SCHEMA: Schema = types.MappingProxyType({})
_DEFAULT_RECORD_SCHEMA = RecordSchema()
_get_field_types = functools.cache(get_type_hints)


def encode(value: Any, schema: Schema = DEFAULT_SCHEMA) -> Any:
    """Convert `value` to a JSON value. Floats keep four decimals, or four significant digits below 1."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return float(f"{value:.4g}" if abs(value) < 1 else f"{value:.4f}")
    if isinstance(value, tuple | list):
        return [encode(item, schema) for item in value]
    if isinstance(value, dict):
        return {key: encode(item, schema) for key, item in value.items()}
    if isinstance(value, Path):
        return str(value)
    if dataclasses.is_dataclass(value):
        return _encode_record(value, schema)
    return value


def decode[T](expected_type: type[T], value: Any, schema: Schema = DEFAULT_SCHEMA) -> T:
    """Build an `expected_type` from a JSON value. A missing key takes the default of its field.

    Raises:
        KeyError, TypeError, ValueError: `value` does not have the structure of `expected_type`.
    """
    return _decode_value(expected_type, value, schema)


def _encode_record(record: Any, schema: Schema) -> dict[str, Any]:
    record_type: Any = type(record)
    record_schema = schema.get(record_type, _DEFAULT_RECORD_SCHEMA)
    encoded: dict[str, Any] = {}
    for name in _get_field_types(record_type):
        value = encode(getattr(record, name), schema)
        if name in record_schema.inline_fields:
            encoded.update(value)
        else:
            encoded[record_schema.keys.get(name, name)] = value
    return encoded


def _decode_value(expected_type: Any, value: Any, schema: Schema) -> Any:
    origin = get_origin(expected_type)
    arguments = get_args(expected_type)
    if origin is Literal:
        return arguments[arguments.index(value)]
    if types.NoneType in arguments:
        return None if value is None else _decode_value(arguments[0], value, schema)
    if origin is tuple:
        items = _require_type(value, list)
        item_types = arguments[:1] * len(items) if ... in arguments else arguments
        return tuple(_decode_value(item_type, item, schema) for item_type, item in zip(item_types, items, strict=True))
    if origin is dict:
        return {key: _decode_value(arguments[1], item, schema) for key, item in _require_type(value, dict).items()}
    if dataclasses.is_dataclass(expected_type):
        return _decode_record(expected_type, _require_type(value, dict), schema)
    if expected_type is Path or issubclass(expected_type, Enum):
        return expected_type(value)
    if expected_type in (int, float):
        number = _require_type(value, int | expected_type)
        if not abs(number) < MAX_MAGNITUDE:
            raise ValueError(f"a number must be below {MAX_MAGNITUDE:g}, not {value!r:.40}")
        return expected_type(number)
    return _require_type(value, expected_type)


def _decode_record(record_type: Any, value: dict[str, Any], schema: Schema) -> Any:
    for key, subtype in schema.get(record_type, _DEFAULT_RECORD_SCHEMA).subtypes.items():
        if key in value:
            record_type = subtype
    record_schema = schema.get(record_type, _DEFAULT_RECORD_SCHEMA)
    arguments = {}
    for name, field_type in _get_field_types(record_type).items():
        key = record_schema.keys.get(name, name)
        if name in record_schema.inline_fields:
            arguments[name] = _decode_value(field_type, value, schema)
        elif key in value:
            arguments[name] = _decode_value(field_type, value[key], schema)
    return record_type(**arguments)


def _require_type(value: Any, expected_type: Any) -> Any:
    if not isinstance(value, expected_type):
        raise TypeError(f"expected {expected_type}, not {value!r:.40}")
    return value
