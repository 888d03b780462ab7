"""Each engine as a function from a number of rows to a call that scores them, on one thread."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx

import rlxc
from tools.measure.pipelines.workloads import Workload

Engine = Callable[[int], Callable[[], Any]]


def _for_timing(workload: Workload) -> bytes:
    """Without a ZipMap: the predictors give arrays, and dictionaries would be most of the time."""
    model = onnx.load_from_string(workload.model)
    for node in model.graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
            scores = onnx.helper.make_tensor_value_info(
                node.output[0], onnx.TensorProto.FLOAT, None
            )
            model.graph.output[-1].CopyFrom(scores)
        elif node.op_type == "StringNormalizer":
            # ONNX Runtime's default, en_US.UTF-8, is one that few servers have.
            node.attribute.append(onnx.helper.make_attribute("locale", "C.UTF-8"))
    return bytes(model.SerializeToString())


def _of_session(session: Any, workload: Workload) -> Engine:
    def call_for(rows: int) -> Callable[[], Any]:
        feed = {name: array[:rows] for name, array in workload.inputs.items()}
        return functools.partial(session.run, None, feed)

    return call_for


def rlx(workload: Workload) -> Engine:
    return _of_session(
        rlxc.InferenceSession(_for_timing(workload), threads=1, cache=False), workload
    )


def onnx_runtime(workload: Workload) -> Engine:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return _of_session(onnxruntime.InferenceSession(_for_timing(workload), options), workload)


def native(workload: Workload) -> Engine:
    method = getattr(workload.predictor, workload.method)
    return lambda rows: functools.partial(method, workload.rows[:rows])


def tl2cgen(workload: Workload, folder: Path) -> Engine | None:
    """Trees that were compiled to C. None for a model that isn't a booster."""
    import tl2cgen
    import treelite

    if hasattr(workload.predictor, "get_booster"):
        trees = treelite.frontend.from_xgboost(workload.predictor.get_booster())
    elif hasattr(workload.predictor, "booster_"):
        trees = treelite.frontend.from_lightgbm(workload.predictor.booster_)
    else:
        return None
    library = folder / f"{type(workload.predictor).__name__}.so"
    tl2cgen.export_lib(trees, os.environ.get("CC", "gcc"), library, {"quantize": 1}, nthread=1)
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda rows: lambda: predictor.predict(tl2cgen.DMatrix(workload.rows[:rows]))
