"""The last operator of SSD and EfficientDet models, which decodes boxes and keeps the best."""

from __future__ import annotations

import math

import numpy as np
from flatbuffers import flexbuffers

from polyc.errors import UnsupportedError
from polyc.frontend.tflite.registry import Call, converter
from polyc.graph.dag import Tensor
from polyc.graph.values import apply

_DEFAULTS = {"use_regular_nms": False, "detections_per_class": 100}


@converter("custom TFLite_Detection_PostProcess")
def detect(call: Call, encodings: Tensor, predictions: Tensor, anchors: Tensor) -> tuple[Tensor, ...]:
    """Boxes, classes and scores, best first and then zeros; and how many there are.

    The regular form suppresses boxes within each class. The fast form does so once, by each box's best class.
    """
    options = _DEFAULTS | flexbuffers.Loads(call.options)
    is_regular, most, count = options["use_regular_nms"], options["max_detections"], anchors.extents[0]
    if not is_regular and options["max_classes_per_detection"] != 1:
        raise UnsupportedError("several classes for each detection")
    scales = np.array([options[f"{part}_scale"] for part in "yxhw"], np.float32)
    offsets = encodings.reshape(count, encodings.extents[-1])[:, :4] / scales
    centers = offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = apply("exp", offsets[:, 2:]) * anchors[:, 2:] / 2
    boxes = apply("concat", centers - halves, centers + halves, axis=1)
    # A class for the background may come first.
    scores = predictions.reshape(count, predictions.extents[-1])[:, -options["num_classes"] :]

    ranked, order = apply("top_k", scores.T if is_regular else scores.max(1)[None], k=count)
    candidates, eligible = boxes[order], ranked >= options["nms_score_threshold"]
    limits = np.float32(options["nms_iou_threshold"]), np.int64(options["detections_per_class"] if is_regular else most)
    kept = apply("suppress_boxes", candidates[..., :2], candidates[..., 2:], eligible, *limits)

    survivors = apply("pad", apply("where", kept, ranked, -math.inf).reshape(-1), pads=[(0, most)], value=-math.inf)
    best, places = apply("top_k", survivors, k=most)
    found = best > -math.inf
    places = apply("where", found, places, 0)
    chosen = order.reshape(-1)[places]
    classes = places // count if is_regular else apply("argmax", scores[chosen], axis=1)
    return (
        apply("where", found[:, None], boxes[chosen], 0)[None],
        apply("where", found, classes, 0)[None],
        apply("where", found, best, 0)[None],
        found.sum(keepdims=True),
    )
