"""`mx.np` arrays are not supported. Their class exists for `isinstance` tests; anything else raises."""

from mxnet._absent import AbsentType, refuse_names

__getattr__ = refuse_names(__name__, "mx.np arrays are not supported; use mx.nd")


class ndarray(AbsentType):
    pass
