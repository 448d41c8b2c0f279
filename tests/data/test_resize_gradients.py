"""Resizing is linear, so the gradient at a pixel is what that pixel alone adds to the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd


def check_gradient(change, shape):
    def seeded(images):
        mx.random.seed(3)
        return change(images)

    images = nd.ones(shape)
    images.attach_grad()
    with autograd.record():
        result = seeded(images)
    head = np.random.default_rng(0).normal(size=result.shape)
    result.backward(nd.array(head))
    wanted = [(seeded(nd.array(pixel.reshape(shape))).asnumpy() * head).sum() for pixel in np.eye(images.size)]
    assert_allclose(images.grad.asnumpy().ravel(), wanted, atol=1e-4)


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize("size", [(2, 3), (7, 6), (2, 7), (5, 2)])
def test_resize(size, interp):
    check_gradient(lambda x: nd.image.resize(x, size, interp=interp), (4, 5, 1))


@pytest.mark.parametrize("name", ["random_crop", "random_resized_crop"])
def test_random_crops_of_a_batch(name):
    check_gradient(lambda x: getattr(nd.image, name)(x, width=3, height=2), (2, 4, 5, 1))


def test_the_image_modules_functions():
    check_gradient(lambda x: mx.image.resize_short(x, 2, interp=9), (4, 5, 1))
    check_gradient(lambda x: mx.image.fixed_crop(x, 1, 1, 3, 2, size=(4, 4)), (4, 5, 1))
