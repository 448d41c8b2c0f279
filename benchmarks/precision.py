"""Times workloads in int8 and in bfloat16, each in a process of its own, beside float32.

Set REGLUON_ISA=avx2 to see what a processor without their instructions pays.
"""

import argparse
import json
import subprocess
import sys

from workloads import IMAGE, WORKLOADS, inputs, measure, transformer

import mxnet as mx
from mxnet.contrib import amp, quantization
from mxnet.gluon.model_zoo import vision

QUANTIZED = {
    "resnet18": (vision.resnet18_v1, IMAGE),
    "resnet50": (vision.resnet50_v1, IMAGE),
    "mobilenetv2": (vision.mobilenet_v2_1_0, IMAGE),
    "transformer": (transformer, (1, 128, 256)),
}


def quantized(name):
    build, shape = QUANTIZED[name]
    net, xs = build(), inputs(*shape)
    net.initialize(mx.init.Xavier())
    net = quantization.quantize_net(net, calib_data=mx.io.NDArrayIter(next(xs)), calib_mode="naive")
    net.hybridize()
    return lambda: net(next(xs)).wait_to_read()


def build_step(name, precision):
    if precision == "bfloat16":
        amp.init(precision)
    return quantized(name) if precision == "int8" else WORKLOADS[name]()


def milliseconds(name, precision):
    output = subprocess.check_output([sys.executable, __file__, name, "--only", precision])
    return json.loads(output.splitlines()[-1])["ms"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*QUANTIZED, "transformer_train", "resnet18_train"])
    parser.add_argument(
        "--only", choices=["float32", "bfloat16", "int8"], help="prints one precision's figures as JSON"
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if arguments.only:
            print(json.dumps(measure(build_step(name, arguments.only))))
            continue
        plain = milliseconds(name, "float32")
        line = f"{name:20}float32 {plain:7.4g} ms"
        for precision in ["bfloat16", "int8"] if name in QUANTIZED else ["bfloat16"]:
            narrow = milliseconds(name, precision)
            line += f"   {precision} {narrow:7.4g} ms {plain / narrow:5.2f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
