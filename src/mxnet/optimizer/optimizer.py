"""The module that MXNet's optimizer-state files name as the home of every class here."""

from mxnet.optimizer._adaptive import FTML, AdaBelief, AdaDelta, AdaGrad, Adam, Adamax, AdamW, Ftrl, Nadam, RMSProp
from mxnet.optimizer._base import Optimizer, create, register
from mxnet.optimizer._descent import DCASGD, NAG, SGD, SGLD, Signum, Test, ccSGD
from mxnet.optimizer._large_batch import LAMB, LANS, LARS, LBSGD
from mxnet.optimizer._updater import Updater, get_updater

# fmt: off
__all__ = [
    "DCASGD", "FTML", "LAMB", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "AdaDelta", "AdaGrad", "Adam", "Adamax", "Ftrl",
    "Nadam", "Optimizer", "RMSProp", "Signum", "Test", "Updater", "ccSGD", "create", "get_updater", "register",
    "LANS", "AdaBelief", "AdamW",
]
# fmt: on

for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
