"""Import the `onnx` package's own cases for single operators, run them, and list what is refused or wrong.

usage: onnx_conformance.py [PATTERN]        Exits 1 if a case gives a wrong result.
"""

import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

import mxnet as mx

NOT_COMPARED = [
    "_expanded",  # Import expands the same definitions.
    "training_dropout(_default)?(_mask)?$",  # These expect NumPy's random draws.
    "dilations_large_count_include_pad_is_1_ceil_mode_is_True",  # Unlike the other cases, it counts an overhang.
]


def array_of(given):
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else given


def run(case, folder):
    """The first input is fed. The others are stored in the model, as weights and settings are."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    inputs, expected = ([array_of(x) for x in side] for side in case.data_sets[0])
    feed = {}
    for at, (info, value) in enumerate(zip(model.graph.input, inputs)):
        if not isinstance(value, np.ndarray | np.generic):
            continue
        makes_shape = model.graph.node[0].op_type in ("ConstantOfShape", "Range") or "window" in case.name
        if at or makes_shape:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), info.name))
        else:
            feed[info.name] = np.asarray(value)
    onnx.save(model, folder / "case.onnx")
    with mx.np_shape():
        graph, arguments, states = mx.onnx.import_model(folder / "case.onnx")
        arguments |= {name: mx.nd.array(value, dtype=value.dtype) for name, value in feed.items()}
        arguments = {name: arguments[name] for name in graph.list_arguments()}
        outputs = graph.bind(mx.cpu(), arguments, grad_req="null", aux_states=states).forward()
    for found, wanted in zip(outputs, expected, strict=True):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        coarse = wanted.dtype == np.float16
        np.testing.assert_allclose(
            found.asnumpy(), wanted, rtol=5e-3 if coarse else 1e-3, atol=2e-3 if coarse else 1e-5
        )


def main(pattern=""):
    warnings.simplefilter("ignore")
    cases = [
        x for x in collect_testcases() if re.search(pattern, x.name) and not re.search("|".join(NOT_COMPARED), x.name)
    ]
    refused, wrong = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            try:
                run(case, Path(folder))
            except mx.MXNetError as error:
                refused[re.sub(r"Error in operator \S+ _onnx\(.*?\): |cannot import \S+ ", "", str(error))] += 1
            except AssertionError:
                wrong.append(case.name)
    for reason, count in sorted(refused.items()):
        print(f"{count:4} refused: {reason:.200}")
    print(*(f"wrong: {name}" for name in wrong), sep="\n")
    print(f"{len(cases) - refused.total() - len(wrong)} of {len(cases)} cases agree, and {len(wrong)} are wrong")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
