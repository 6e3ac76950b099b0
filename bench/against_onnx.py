"""The ONNX convention beside onnxruntime's Resize."""

import itertools
from argparse import Namespace
from functools import partial

import numpy as np
import onnxruntime
from against_torch import GROUPS
from harness import Means, geometric_mean, noise, race, verdict
from onnx import TensorProto, helper

import interpkit as ik

SETTINGS = [
    {"mode": "nearest"},
    {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "linear", "antialias": 1, "exclude_outside": 1},
]


def session_for(
    shape: tuple[int, ...], settings: dict, threads: int
) -> onnxruntime.InferenceSession:
    graph = helper.make_graph(
        [helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], **settings)],
        "resize",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [helper.make_tensor("sizes", TensorProto.INT64, [len(shape)], shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    config = onnxruntime.SessionOptions()
    config.intra_op_num_threads = threads
    config.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), config)


def run(options: Namespace, threads: int) -> Means:
    rng = np.random.default_rng(options.seed)
    print(f"\nonnxruntime {onnxruntime.__version__}, {threads} thread(s)")
    print(f"{'microseconds':72} {'ours':>8} {'theirs':>8}")
    found = []
    for settings, (shape, size) in itertools.product(
        SETTINGS, GROUPS["batches"] + GROUPS["feature maps"]
    ):
        name = f"{' '.join(map(str, settings.values()))} {shape} to {size}".replace(", ", "x")
        if options.only.search(name):
            x = noise(rng, shape, "float32")
            theirs = partial(session_for(shape[:2] + size, settings, threads).run, None, {"x": x})
            convention = ik.conventions.onnx(**settings)
            ours = partial(ik.resize, x, size, axes=(2, 3), convention=convention)
            # It places samples in float32, so that a few ties of nearest go the other way.
            if np.median(np.abs(ours() - theirs()[0])) > 1e-5:
                raise SystemExit(f"{name}: not onnxruntime's result")
            mine, peer = race([ours, theirs], options.rounds)
            print(f"{name:72} {mine * 1e6:8.0f} {peer * 1e6:8.0f} {peer / mine:6.2f}x", flush=True)
            found.append(peer / mine)
    if found:
        print(f"mean {geometric_mean(found):.2f}x, worst {verdict(min(found), 1)}")
    return {("ONNX Resize", "onnxruntime"): geometric_mean(found)} if found else {}
