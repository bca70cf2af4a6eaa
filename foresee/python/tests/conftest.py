import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import foresee

WEIGHTS = np.random.default_rng(0).normal(size=(48, 40)).astype(np.float32)


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """Gives relu(x @ WEIGHTS), and its softmax."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("Relu", ["product"], ["y"]),
        helper.make_node("Softmax", ["y"], ["shares"]),
    ]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 48])]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("y", "shares")]
    graph = helper.make_graph(nodes, "layer", inputs, outputs, [numpy_helper.from_array(WEIGHTS, "w")])
    path = tmp_path_factory.mktemp("network") / "layer.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


@pytest.fixture(scope="session")
def dataset(network, tmp_path_factory):
    return foresee.build_dataset(network, tmp_path_factory.mktemp("data"), per_task=24, dims={"batch": 64})
