"""An epoch of each iterator and loader, on generated files. It runs on real MXNet too, as `operator_cases.py` does."""

import atexit
import shutil
import struct
import tempfile

import cv2
import numpy as np

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.data.vision import transforms

random = np.random.RandomState(0)
FOLDER = tempfile.mkdtemp()
atexit.register(shutil.rmtree, FOLDER)
ONE_BOX = np.float32([2, 5, 0, 0.2, 0.2, 0.8, 0.8])
CASES = {}


def epochs(name, count=1):
    """Registers a function that writes files and gives what opens them. Opening is timed if `count` is above 1."""

    def register(prepare):
        def make():
            opened = prepare()
            kept = opened() if count == 1 else None

            def step():
                batches = opened() if kept is None else kept
                for _ in range(count):
                    getattr(batches, "reset", tuple)()
                    for _ in batches:
                        mx.nd.waitall()

            return step

        CASES[name] = make

    return register


def records(count, width, height, label=1.0):
    writer = mx.recordio.MXIndexedRecordIO(f"{FOLDER}/images.idx", f"{FOLDER}/images.rec", "w")
    for i in range(count):
        coarse = random.randint(0, 255, (height // 8, width // 8, 3)).astype("uint8")
        image = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        writer.write_idx(i, mx.recordio.pack_img(mx.recordio.IRHeader(0, label, i, 0), image, quality=90))
    writer.close()
    return f"{FOLDER}/images.rec"


def from_records(name, iterator, images, **options):
    @epochs(name)
    def prepare():
        path = records(*images)
        return lambda: iterator(path_imgrec=path, **options)


PHOTOS, FACES, THUMBNAILS = (64, 500, 375), (512, 112, 112), (2048, 32, 32)
CROPS = {"rand_crop": True, "rand_mirror": True}
LARGE, SMALL = {"data_shape": (3, 224, 224), "batch_size": 16}, {"data_shape": (3, 32, 32), "batch_size": 128}
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "pca_noise": 0.1}
BY_AREA = {"random_resized_crop": True, "min_random_area": 0.08, "min_aspect_ratio": 0.75, "max_aspect_ratio": 1.33}
from_records("ImageRecordIter/photos", mx.io.ImageRecordIter, PHOTOS, mean_r=124, std_r=58, **LARGE, **CROPS)
from_records("ImageRecordIter/jitter", mx.io.ImageRecordIter, PHOTOS, **LARGE, **JITTER, **BY_AREA)
from_records("ImageRecordIter/faces", mx.io.ImageRecordIter, FACES, data_shape=(3, 112, 112), batch_size=64, **CROPS)
from_records("ImageRecordIter/thumbnails", mx.io.ImageRecordIter, THUMBNAILS, pad=4, mean_r=124, **SMALL, **CROPS)
from_records(
    "ImageDetRecordIter/photos",
    mx.io.ImageDetRecordIter,
    (*PHOTOS, ONE_BOX),
    rand_mirror_prob=0.5,
    rand_crop_prob=0.8,
    min_crop_scales=0.3,
    **LARGE,
)
from_records("ImageIter/photos", mx.image.ImageIter, PHOTOS, mean=True, std=True, **LARGE, **CROPS)
from_records("ImageIter/thumbnails", mx.image.ImageIter, (512, 32, 32), **SMALL, **CROPS)
from_records("ImageDetIter/photos", mx.image.ImageDetIter, (*PHOTOS, ONE_BOX), rand_mirror=True, mean=True, **LARGE)


@epochs("CSVIter/table", 5)
def table():
    np.savetxt(f"{FOLDER}/table.csv", random.randn(20_000, 100), "%.5f", ",")
    return lambda: mx.io.CSVIter(data_csv=f"{FOLDER}/table.csv", data_shape=(100,), batch_size=500)


@epochs("LibSVMIter/features", 5)
def features():
    with open(f"{FOLDER}/features.txt", "w") as file:
        for columns in np.arange(40) * 2500 + random.randint(0, 2500, (20_000, 40)):
            print(1, *(f"{column}:0.25" for column in columns), file=file)
    return lambda: mx.io.LibSVMIter(data_libsvm=file.name, data_shape=(100_000,), batch_size=500)


@epochs("MNISTIter/digits", 5)
def digits():
    for name, shape in ("images", (10_000, 28, 28)), ("labels", (10_000,)):
        with open(f"{FOLDER}/{name}", "wb") as file:
            file.write(struct.pack(f">{1 + len(shape)}i", 2048 + len(shape), *shape))
            file.write(random.randint(0, 10, shape, np.uint8).tobytes())
    return lambda: mx.io.MNISTIter(image=f"{FOLDER}/images", label=f"{FOLDER}/labels", batch_size=100, silent=True)


@epochs("NDArrayIter/digits")
def arrays():
    data, labels = random.rand(10_000, 784).astype("float32"), np.zeros(10_000, "float32")
    return lambda: mx.io.NDArrayIter(data, labels, 100, shuffle=True)


def loader(name, dataset, batch_size):
    for workers in 0, 2:

        @epochs(f"DataLoader/{name}_{workers}_workers")
        def prepare(workers=workers):
            examples = dataset()
            return lambda: gluon.data.DataLoader(examples, batch_size, shuffle=True, num_workers=workers)


def augmented(dataset, *steps):
    standard = transforms.RandomFlipLeftRight(), transforms.ToTensor(), transforms.Normalize(0.5, 0.25)
    return dataset.transform_first(transforms.Compose([*steps, *standard]))


def in_memory(dtype, *shape):
    return gluon.data.ArrayDataset(random.randint(0, 255, shape).astype(dtype), np.zeros(shape[0], "float32"))


def photos():
    return augmented(gluon.data.vision.ImageRecordDataset(records(*PHOTOS)), transforms.RandomResizedCrop(224))


loader("photos", photos, 16)
loader("thumbnails", lambda: augmented(in_memory("uint8", 512, 32, 32, 3).transform_first(mx.nd.array)), 64)
loader("rows", lambda: in_memory("float32", 10_000, 100), 100)
loader("tensors", lambda: in_memory("float32", 128, 3, 224, 224), 32)
