"""Conversion of config dataclasses to and from JSON, and validation of their values."""

import dataclasses
import json
import math
from collections.abc import Collection, Iterable, Mapping
from enum import EnumType
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from EviGroundLib.core.codec import decode
from EviGroundLib.errors import InputError

_JSON_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}


def config_field(default: Any = dataclasses.MISSING, *, key: str | None = None, allow_zero: bool = False) -> Any:
    """Declare a field of a config dataclass.

    Args:
        default: The value when the config file lacks the key.
        key: The name in config files and in `--set`, if it differs from the field's name.
        allow_zero: Whether `validate_numbers` accepts 0.
    """
    return dataclasses.field(default=default, metadata={"key": key, "allow_zero": allow_zero})


def validate_numbers(config: Any) -> None:
    """Raise ValueError unless each numeric field is finite and positive, or zero where the field allows it."""
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if type(value) not in (int, float):
            continue
        allow_zero = field.metadata.get("allow_zero", False)
        if not 0 <= value < math.inf or (value == 0 and not allow_zero):
            constraint = "at least 0" if allow_zero else "greater than 0"
            raise ValueError(f"{_get_key(field)} must be {constraint}, got {value}")


def dump_config(config: Any) -> Any:
    """Convert a config, or one of its values, to JSON values."""
    if dataclasses.is_dataclass(config):
        return {_get_key(field): dump_config(getattr(config, field.name)) for field in dataclasses.fields(config)}
    if isinstance(config, tuple | list):
        return [dump_config(item) for item in config]
    if isinstance(config, dict):
        return {key: dump_config(item) for key, item in config.items()}
    return config


def parse_config[Config](config_class: type[Config], record: Mapping[str, Any]) -> Config:
    """Build a config from JSON values. Missing keys take their defaults, and unknown keys are ignored.

    Raises:
        ValueError: A value has the wrong type or is out of range, or a required key is missing.
    """
    annotations = get_type_hints(config_class)
    values = {}
    for field in dataclasses.fields(cast(Any, config_class)):
        key = _get_key(field)
        annotation = annotations[field.name]
        if key in record:
            try:
                values[field.name] = decode(annotation, record[key])
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{key} must be {_describe_type(annotation)}, got {record[key]!r:.40}") from error
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{key} is required")
    return config_class(**values)


def apply_overrides[Config](config: Config, overrides: Iterable[str], fixed_keys: Collection[str] = ()) -> Config:
    """Return `config` with the `NAME=VALUE` arguments of `--set` applied. `fixed_keys` cannot be overridden."""
    record = dump_config(config)
    valid_keys = [key for key in record if key not in ("model", "variant", *fixed_keys)]
    for override in overrides:
        key, _, text = override.partition("=")
        if key not in valid_keys:
            raise InputError(f"--set has no setting {key!r}; valid names are {', '.join(valid_keys)}.")
        try:
            record[key] = text if isinstance(record[key], str) else json.loads(text)
        except ValueError as error:
            raise InputError(
                f"--set {key} must be a JSON value like {json.dumps(record[key])}, got {text!r}."
            ) from error
    try:
        return parse_config(type(config), record)
    except ValueError as error:
        raise InputError(f"--set is invalid: {error}.") from error


def _get_key(field: dataclasses.Field[Any]) -> str:
    return field.metadata.get("key") or field.name


def _describe_type(annotation: Any) -> str:
    if isinstance(annotation, EnumType):
        return f"one of {', '.join(map(str, annotation))}"
    if get_origin(annotation) is Literal:
        return f"one of {', '.join(get_args(annotation))}"
    return _JSON_TYPE_NAMES.get(annotation, f"of type {annotation}")
