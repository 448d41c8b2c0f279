import subprocess
import sys

import pytest

import mxnet as mx


def test_importing_the_package_loads_no_operators_or_compiler():
    script = "import sys, mxnet; assert not {'mxnet._ops', 'llvmlite', 'cv2', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_short_names_and_missing_ones():
    assert mx.nd is mx.ndarray and "sym" in dir(mx) and not hasattr(mx, "absent")
    with pytest.raises(ImportError, match=r"regluon\[image\]"):
        mx.base.require("a_module_that_is_absent", extra="image")


def test_a_registry_creates_from_names_and_json():
    class Shape:
        def __init__(self, size=1):
            self.size = size

    create = mx.registry.get_create_func(Shape, "shape")

    @mx.registry.get_alias_func(Shape, "shape")("box")
    @mx.registry.get_register_func(Shape, "shape")
    class Square(Shape):
        pass

    made = [create("SQUARE", 2), create('["box", {"size": 2}]'), create('{"shape": "box", "size": 2}')]
    assert all(type(shape) is Square and shape.size == 2 and create(shape) is shape for shape in made)
    with pytest.raises(AssertionError, match="square, box"):
        create("circle")


def test_use_np_shape_covers_a_class_and_restores_the_switch():
    @mx.use_np_shape
    class Probe:
        def method(self):
            return mx.is_np_shape()

        seen = property(method)
        static = staticmethod(lambda: mx.is_np_shape())

    assert Probe().method() and Probe().seen and Probe.static() and not mx.is_np_shape()
    with pytest.raises(ValueError):
        mx.util.set_np(shape=False, array=True)


def test_features_and_bulk_size():
    features = mx.runtime.Features()
    assert features.is_enabled("int64_tensor_size") and not features.is_enabled("TENSORRT")
    with mx.engine.bulk(8):
        assert mx.engine.set_bulk_size(2) == 8
    assert mx.engine.set_bulk_size(0) == 0
