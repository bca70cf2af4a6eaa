"""Each operator's inputs, outputs and attributes, also for those that only ONNX Runtime defines."""

from functools import lru_cache
from typing import Any

import onnx
from onnx.defs import OpSchema
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_state

BORROWED = "borrowed"
"""The domain under which ONNX Runtime's schemas are registered, so that ONNX resolves their types."""


@lru_cache
def runtime_schemas() -> dict[str, Any]:
    schemas = runtime_state.get_all_operator_schema()
    return {f"{schema.domain}.{schema.name}".lstrip("."): schema for schema in schemas}


def is_runtimes_own(op: str) -> bool:
    return not onnx.defs.has(op)


@lru_cache
def borrowed(op: str) -> OpSchema:
    own = runtime_schemas()[op]

    def parameter(it: Any) -> OpSchema.FormalParameter:
        return OpSchema.FormalParameter(it.name, it.typeStr, param_option=OpSchema.FormalParameterOption.Optional)

    # Only the names of attributes are looked at.
    attributes = [OpSchema.Attribute(name, OpSchema.AttrType.INT, required=False) for name in own.attributes]
    schema = OpSchema(
        op,
        BORROWED,
        1,
        inputs=list(map(parameter, own.inputs)),
        outputs=list(map(parameter, own.outputs)),
        type_constraints=[(it.type_param_str, it.allowed_type_strs, "") for it in own.type_constraints],
        attributes=attributes,
    )
    onnx.defs.register_schema(schema)
    return onnx.defs.get_schema(op, 1, BORROWED)


@lru_cache
def schema_of(op: str, opset: int) -> OpSchema:
    return borrowed(op) if is_runtimes_own(op) else onnx.defs.get_schema(op, opset)


def exists(op: str, opset: int) -> bool:
    return is_runtimes_own(op) or (onnx.defs.has(op, opset) and not schema_of(op, opset).deprecated)
