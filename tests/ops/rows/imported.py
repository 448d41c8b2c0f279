"""The operator that imported ONNX models are made of."""

import json

import numpy as np

from ops.table import Row

NODES = [
    {"op": "Shape", "inputs": ["like"], "outputs": ["shape"], "attributes": {}},
    {"op": "Reshape", "inputs": ["x", "shape"], "outputs": ["y"], "attributes": {}},
]
GRAPH = json.dumps({"inputs": ["x", "like"], "outputs": ["y"], "nodes": NODES})
INPUTS = [np.arange(6, dtype="int32"), np.zeros((3, 2), "float32")]
ROWS = [Row("_onnx", INPUTS, lambda x, like: x.reshape(like.shape), graph=GRAPH, dtypes=["int32"])]
