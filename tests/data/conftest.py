import random

import cv2
import numpy as np
import pytest

import mxnet as mx


@pytest.fixture(autouse=True)
def _seeded_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random.seed(0)
    np.random.seed(0)


@pytest.fixture
def photos(_seeded_in_a_scratch_folder):
    """Five RGB images, saved without loss as N.png, and with label 10 + N in photos.rec, .idx and .lst."""
    images = np.random.randint(0, 256, (5, 12, 16, 3), np.uint8)
    with mx.recordio.MXIndexedRecordIO("photos.idx", "photos.rec", "w") as writer, open("photos.lst", "w") as listing:
        for number, image in enumerate(images):
            cv2.imwrite(f"{number}.png", image[..., ::-1])
            listing.write(f"{number}\t{10 + number}\t{number}.png\n")
            writer.write_idx(number, mx.recordio.pack_img((0, 10 + number, number, 0), image[..., ::-1], 1, ".png"))
    return images
