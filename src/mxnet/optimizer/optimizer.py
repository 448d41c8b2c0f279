"""The module that MXNet's optimizer-state files name as the home of every class here."""

# ruff: noqa: F401
from mxnet.optimizer._adaptive import FTML, AdaBelief, AdaDelta, AdaGrad, Adam, Adamax, AdamW, Ftrl, Nadam, RMSProp
from mxnet.optimizer._base import Optimizer, create, register
from mxnet.optimizer._descent import DCASGD, NAG, SGD, SGLD, Signum, Test, ccSGD
from mxnet.optimizer._large_batch import LAMB, LANS, LARS, LBSGD
from mxnet.optimizer._updater import Updater, get_updater

for _class in [value for value in globals().values() if isinstance(value, type)]:
    _class.__module__ = __name__
