"""Helpers for testing operators, symbols and optimizers."""

# There is no __all__ on purpose: test suites written for MXNet rely on `from mxnet.test_utils import *` to bring
# in these modules and the `mx`, `np`, `npt` and `rnd` aliases too.
# ruff: noqa: F401, F403
import gzip
import json
import logging
import numbers
import os
import struct
import sys
import time
import zipfile
from collections import OrderedDict

import numpy as np
import numpy.random as rnd
import numpy.testing as npt

import mxnet as mx
from mxnet.context import Context, current_context
from mxnet.ndarray import NDArray, array
from mxnet.symbol import Symbol
from mxnet.util import getenv, setenv, use_np, use_np_default_dtype

from ._closeness import *
from ._datasets import *
from ._parity import *
from ._samples import *
from ._settings import *
from ._sparse import *
from ._statistics import *
from ._symbolic import *
