"""Convolutions, pools and resampling."""

from typing import Any

import numpy as np

from differential.builder import Builder, Operand
from differential.draws.registry import draws
from differential.graph import is_float

COORDINATES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]


def window(g: Builder, kernel: list[int], most_padding: list[int]) -> dict[str, Any]:
    """Strides, dilations and padding."""
    rank = len(kernel)
    strides = g.maybe(g.each(rank, 1, 1, 2, 3))
    if g.chance(0.25):
        # ONNX Runtime refuses dilations with automatic padding, or pads as if there were none.
        return {"strides": strides, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = [g.pick(0, g.rng.randint(0, most)) for most in 2 * most_padding]
    return {"strides": strides, "dilations": g.maybe(g.each(rank, 1, 1, 2, 3)), "pads": g.maybe(pads)}


def winograd(g: Builder, x: Operand) -> None:
    """A convolution with the kernel and the channels that Winograd's forms need."""
    channels = g.pick(16, 17, 24)
    x = g.fresh([1, channels, *g.each(2, 4, 6, 9, 12)], x.dtype, constant=0)
    shape = [g.pick(16, 19), channels, 3, 3]
    whole = g.arrays.integers(-1, 2, shape)
    weights = g.constant(whole if g.chance(0.5) else g.arrays.standard_normal(shape) / 12, x.dtype)
    g.add("Conv", x, weights, g.maybe(g.weights(shape[:1], x.dtype)), pads=g.maybe([1, 1, 1, 1]))


@draws("Conv ConvTranspose", 3, 5)
def convolution(g: Builder, op: str, x: Operand) -> None:
    if op == "Conv" and not g.nodes and g.chance(0.4):
        winograd(g, x)
        return
    channels = x.shape[1]
    groups = g.pick(1, 1, channels, g.divisor(channels))
    each = g.pick(1, 1, 2, 3, 17 if groups == 1 else 1)
    kernel = g.each(x.rank - 2, 1, 1, 2, 3, 3, 4)
    settings = window(g, kernel, [4 if op == "Conv" else 2] * len(kernel))
    shape = [groups * each, channels // groups] if op == "Conv" else [channels, each]
    if op == "ConvTranspose":
        strides = settings["strides"] or [1] * len(kernel)
        settings["output_padding"] = g.maybe([g.rng.randrange(stride) for stride in strides])
        if g.chance(0.15):
            settings["pads"] = None
            settings["output_shape"] = [n * stride for n, stride in zip(x.shape[2:], strides, strict=True)]
    bias = g.maybe(g.weights([groups * each], x.dtype))
    g.add(op, x, g.weights(shape + kernel, x.dtype), bias, group=groups, kernel_shape=g.maybe(kernel), **settings)


@draws("AveragePool LpPool MaxPool", 3, 5)
def pool(g: Builder, op: str, x: Operand) -> None:
    kernel = [g.rng.randint(1, min(extent + 1, 5)) for extent in x.shape[2:]]
    g.add(
        op,
        x,
        outputs=g.pick(1, 1, 2) if op == "MaxPool" else 1,
        kernel_shape=kernel,
        ceil_mode=g.maybe(0, 1),
        count_include_pad=g.maybe(0, 1),
        storage_order=g.maybe(0, 1),
        p=g.maybe(1, 2, 3),
        # ONNX Runtime wants less padding than the kernel is long.
        **window(g, kernel, [extent - 1 for extent in kernel]),
    )


@draws("GlobalAveragePool GlobalLpPool GlobalMaxPool", 3, 5)
def global_pool(g: Builder, op: str, x: Operand) -> None:
    g.add(op, x, p=g.maybe(1, 2, 3))


def resampling_mode(g: Builder, x: Operand, *blending: str) -> str | None:
    # ONNX does not say how a blend of integers is rounded, so only those that ONNX Runtime blends are drawn.
    blendable = is_float(x.dtype) or x.dtype.name in ("int8", "uint8", "int32")
    return g.maybe("nearest", *(blending if blendable else ()))


@draws("Upsample", 4, 4)
def upsample(g: Builder, op: str, x: Operand) -> None:
    """Also Resize at opset 10, which may shrink too."""
    mode = resampling_mode(g, x, "linear")
    choices = [1, 2, 4] if mode == "linear" and not is_float(x.dtype) else [1, 1.3, 1.5, 2, 3]
    scales = [1, 1, *g.each(2, *choices, *[0.5] * (op == "Resize"))]
    g.add(op, x, g.constant(scales, np.float32), mode=mode)


@draws("Resize", 4, 4)
def resize(g: Builder, op: str, x: Operand) -> None:
    if g.opset < 11:
        upsample(g, op, x)
        return
    mode = resampling_mode(g, x, "linear", "linear", "cubic" if is_float(x.dtype) else "linear")
    coordinates = g.maybe(*COORDINATES, "half_pixel_symmetric" if g.opset >= 19 else "half_pixel")
    scales = g.each(2, 1 / 3, 0.5, 0.6, 0.7, 0.8, 1, 1.1, 1.5, 5 / 3, 2, 3)
    sizes = g.each(2, 1, 2, 3, 5, 7, 10, 12) if g.chance(0.4) else None
    antialias = g.maybe(0, 0, 1) if mode in ("linear", "cubic") else None
    if mode == "linear" and not is_float(x.dtype):
        # A blend of integers is cut to a whole number, so its last bit would matter. These weights are exact.
        coordinates = g.maybe("half_pixel", "asymmetric")
        scales = g.each(2, 0.5, 1, 2, 4)
        sizes = None
        antialias = None
    axes = g.maybe([2, 3], [3, 2], [-2, -1]) if g.has(op, "axes") else None
    kept = 0 if axes else 2
    region = [*[0] * kept, *g.each(2, 0, 0.25, -0.25), *[1] * kept, *g.each(2, 0.75, 1, 1.25)]
    # Before opset 13 the region and the scales cannot be left out, only empty.
    absent = g.constant([], np.float32) if g.opset < 13 else None
    g.add(
        op,
        x,
        g.constant(region, np.float32) if coordinates == "tf_crop_and_resize" else absent,
        absent if sizes else g.constant([1] * kept + scales, np.float32),
        g.constant([*x.shape[:kept], *sizes]) if sizes else None,
        mode=mode,
        axes=axes,
        coordinate_transformation_mode=coordinates,
        nearest_mode=g.maybe("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        cubic_coeff_a=g.maybe(-0.5, -0.75),
        exclude_outside=g.maybe(0, 1) if mode == "cubic" else None,
        extrapolation_value=g.maybe(10.0),
        antialias=antialias,
        keep_aspect_ratio_policy=g.maybe("stretch", "not_larger", "not_smaller") if sizes and axes else None,
    )


@draws("GridSample", 4, 5)
def grid_sample(g: Builder, op: str, x: Operand) -> None:
    if not is_float(x.dtype) or (x.rank == 5 and g.opset < 20):
        # ONNX Runtime samples only floats, and volumes only from opset 20.
        x = g.fresh(x.shape[:4], np.dtype(np.float32), constant=0.1)
    rank = x.rank - 2
    shape = [x.shape[0], *g.each(rank, 1, 2, 3), rank]
    # Quarters fall on the borders, and halfway between pixels.
    grid = g.pick(g.arrays.uniform(-1.5, 1.5, shape), g.arrays.integers(-10, 11, shape) / 4)
    linear, cubic = ("linear", "cubic") if g.opset >= 20 else ("bilinear", "bicubic")
    g.add(
        op,
        x,
        g.given(grid.astype(x.dtype)),
        mode=g.maybe("nearest", linear, cubic if rank == 2 else linear),
        padding_mode=g.maybe("zeros", "border", "reflection"),
        align_corners=g.maybe(0, 1),
    )
