"""The iterators, at the path where MXNet defined them."""

from mxnet._support.old_paths import names_of_package

__getattr__ = names_of_package(__name__)
