"""Writes schemas.json into a folder: every version of ONNX's operators, or of ONNX Runtime's own if that is installed."""

import importlib.util
import json
import sys
from pathlib import Path


def describe(schema, type_of) -> dict:
    def parameters(formal: list) -> list:
        return [{"name": each.name, "type": type_of(each), "option": each.option.name} for each in formal]

    return {
        "domain": schema.domain,
        "name": schema.name,
        "since": schema.since_version,
        "deprecated": schema.deprecated,
        "inputs": parameters(schema.inputs),
        "outputs": parameters(schema.outputs),
        "attributes": {
            name: {"type": each.type.name, "required": each.required} for name, each in schema.attributes.items()
        },
        "types": {each.type_param_str: sorted(each.allowed_type_strs) for each in schema.type_constraints},
    }


def schemas() -> list:
    if importlib.util.find_spec("onnxruntime"):
        from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

        return [describe(schema, lambda parameter: parameter.typeStr) for schema in get_all_operator_schema()]

    from onnx.defs import get_all_schemas_with_history

    return [describe(schema, lambda parameter: parameter.type_str) for schema in get_all_schemas_with_history()]


if __name__ == "__main__":
    (Path(sys.argv[1]) / "schemas.json").write_text(json.dumps({"python": sys.executable, "schemas": schemas()}))
