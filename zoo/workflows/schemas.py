"""JSON Schemas of the files that users write, for editors and for the reference."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from wilsonzoo.files import PathName, check_absent, check_output_directory, read_bytes, write_atomically
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.recipe import Recipe
from wilsonzoo.schemas.shifts import ShiftsSpec, parse_loop

_SCHEMA_TYPES: dict[str, Any] = {"config": ModelConfig, "spec": LinesSpec | ShiftsSpec, "recipe": Recipe}

_SCHEMA_SIGNATURE = b'"$ref": "#/$defs/LinesSpec"'
"""A string that occurs in each generated schema."""


class _LoopSchemaGenerator(GenerateJsonSchema):
    """Describes a loop as a string such as "4x6", although it is parsed to a pair."""

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        if schema["function"]["function"] is parse_loop:
            return {"type": "string", "pattern": "^[0-9]+[x×][0-9]+$"}
        return super().function_before_schema(schema)


def build_json_schema(name: str) -> dict[str, Any]:
    """Return the JSON Schema for `name`, which is "config", "spec" or "recipe"."""
    schema = TypeAdapter(_SCHEMA_TYPES[name]).json_schema(schema_generator=_LoopSchemaGenerator)
    return {"$schema": _LoopSchemaGenerator.schema_dialect, **schema}


def write_schemas(out: PathName) -> list[Path]:
    """Write the schemas into `out`. They replace those of any wilsonzoo version, but no other file."""
    check_output_directory(Path(out))
    paths = {name: Path(out, f"{name}.schema.json") for name in _SCHEMA_TYPES}
    for path in paths.values():
        if not (path.is_file() and _SCHEMA_SIGNATURE in read_bytes(path)):
            check_absent(path)
    Path(out).mkdir(parents=True, exist_ok=True)
    for name, path in paths.items():
        write_atomically(path, json.dumps(build_json_schema(name), indent=1).encode() + b"\n")
    return list(paths.values())
