"""MXNet 2.0's path to the convolutional cells."""

from mxnet.gluon.contrib.rnn.conv_rnn_cell import *  # noqa: F403
