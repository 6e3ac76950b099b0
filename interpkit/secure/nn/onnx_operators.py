"""ONNX's operators. Each takes a node's inputs in order and its attributes by name."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Annotated, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from interpkit import conventions
from interpkit._resize import resize
from interpkit.secure.graph import functions
from interpkit.secure.graph.arrays import is_secret, public
from interpkit.secure.nn import functional as F
from interpkit.secure.spec import LIMIT

Known = Annotated[Any, "structure"]  # an input that is never secret; it comes as a plain array
Function = Callable[..., Any]

HUGE = 1e18  # exporters mean infinity by more than this


@dataclass(frozen=True)
class Operator:
    function: Function
    signature: inspect.Signature
    limits: Mapping[str, Callable[[Any], bool]]  # which values of an attribute are supported
    outputs: float

    def is_structural(self, place: int) -> bool:
        parameters = list(self.signature.parameters.values())
        return place < len(parameters) and parameters[place].annotation is Known


# Those in lower case are not ONNX's: they replace a pattern of nodes.
OPERATORS: dict[str, Operator] = {}


def operator(name: str, outputs: float = 1, **limits: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS[name] = Operator(function, inspect.signature(function), limits, outputs)
        return function

    return register


def _ints(values: Any) -> list[int]:
    return [] if values is None else [int(each) for each in np.ravel(values)]


# Arithmetic


def _elementwise(function: Function) -> Function:
    return lambda *operands: function(*operands)


def _folded(function: Function) -> Function:
    return lambda *operands: reduce(function, operands)


_ELEMENTWISE: dict[str, Function] = {
    "Abs": np.absolute,
    "Add": np.add,
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Erf": functions.erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "MatMul": np.matmul,
    "Max": _folded(np.maximum),
    "Mean": lambda *x: reduce(np.add, x) / len(x),
    "Min": _folded(np.minimum),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "PRelu": F.leaky_relu,
    "Reciprocal": np.reciprocal,
    "Relu": F.relu,
    "Round": np.rint,
    "Sigmoid": functions.sigmoid,
    "Sign": np.sign,
    "Softplus": lambda x: F.relu(x) + np.log(1 + np.exp(-abs(x))),
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Sum": _folded(np.add),
    "Tanh": np.tanh,
    "Xor": np.logical_xor,
}
for _name, _function in _ELEMENTWISE.items():
    operator(_name)(_elementwise(_function))

operator("Gelu")(functions.gelu)
operator("HardSigmoid")(lambda x, alpha=0.2, beta=0.5: F.hardsigmoid(x, alpha, beta))
operator("LeakyRelu")(lambda x, alpha=0.01: F.leaky_relu(x, alpha))
operator("Elu")(lambda x, alpha=1.0: F.relu(x) + (np.exp(x - F.relu(x)) - 1) * alpha)


@operator("Swish")
def _swish(x: Any, alpha: float = 1.0) -> Any:
    return functions.silu(x) if alpha == 1 else x * functions.sigmoid(x * alpha)


@operator("Div")
def _div(x: Any, y: Any) -> Any:
    if x.dtype.kind == "f":
        return x / y
    return x // y if x.dtype.kind == "u" else abs(x) // abs(y) * (np.sign(x) * np.sign(y))


@operator("Mod")
def _mod(x: Any, y: Any, fmod: int = 0) -> Any:
    return abs(x) % abs(y) * np.sign(x) if fmod else x % y


def is_simple_exponent(y: Any) -> bool:
    return bool(y.size == 1 and (2 * np.asarray(y) % 1 == 0).all())


@operator("Pow")
def _pow(x: Any, y: Any) -> Any:
    if not is_secret(x, y) or (not is_secret(y) and is_simple_exponent(y)):
        return np.power(x, y).astype(x.dtype)
    real = x.dtype if x.dtype.kind == "f" else np.float64
    base, y = x.astype(real), y.astype(real)
    size = np.exp(y * np.log(np.where(base == 0, 1, abs(base))))
    power = np.where(base == 0, y == 0, np.where((base < 0) & (y % 2 == 1), -size, size))
    return (power if x.dtype.kind == "f" else np.rint(power)).astype(x.dtype)


@operator("Clip")
def _clip(x: Any, low: Any = None, high: Any = None) -> Any:
    # Exporters write an open end as infinity or the largest float, which shares cannot hold.
    for end, sign, choose in ((low, -1, np.maximum), (high, 1, np.minimum)):
        if end is not None and (is_secret(end) or not is_secret(x) or sign * _item(end) < HUGE):
            x = choose(x, end)
    return x


def _item(x: Any) -> Any:
    return np.asarray(x).item()


@operator("Where")
def _where(condition: Any, x: Any, y: Any) -> Any:
    if is_secret(condition) and condition.bound == (0, 0):  # as IsNaN's is
        return np.broadcast_to(y, np.broadcast_shapes(condition.shape, x.shape, y.shape))
    return np.where(condition, x, y)


@operator("Cast", to=lambda dtype: isinstance(dtype, np.dtype))
def _cast(x: Any, to: Any, saturate: int = 1, round_mode: str = "up") -> Any:
    return x.astype(to)


operator("CastLike")(lambda x, like, saturate=1, round_mode="up": x.astype(like.dtype))


@operator("Dropout")
def _dropout(x: Any, ratio: Known = 0.5, training: Known = False, seed: int = 0) -> Any:
    if training and (ratio is None or ratio):
        raise ValueError("random dropout is not supported; export the model in eval() mode")
    return x


@operator("If", outputs=math.inf)
def _if(condition: Known, *branches: Any) -> Any:
    """Its inputs are the results of both branches, of which only one has run."""
    half = len(branches) // 2
    return branches[:half] if condition else branches[half:]


# Reductions


def _reduction(function: Function) -> Function:
    def apply(x: Any, axes: Known = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        chosen = tuple(_ints(axes) or (() if noop_with_empty_axes else range(x.ndim)))
        return function(x, chosen, keepdims=bool(keepdims)).astype(x.dtype)

    return apply


def _product(x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    for d in axes:
        x = (
            reduce(np.multiply, np.split(x, x.shape[d], d))
            if is_secret(x)
            else np.prod(x, d, keepdims=True)
        )
    return x if keepdims else x.squeeze(axes)


operator("ReduceL2")(_reduction(lambda x, axes, **k: np.sqrt(np.sum(x * x, axes, **k))))
operator("ReduceMax")(_reduction(np.max))
operator("ReduceMean")(_reduction(np.mean))
operator("ReduceMin")(_reduction(np.min))
operator("ReduceProd")(_reduction(_product))
operator("ReduceSum")(_reduction(np.sum))
operator("GlobalAveragePool")(lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True))
operator("GlobalMaxPool")(lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True))


def _search(function: Function) -> Function:
    def apply(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if select_last_index:
            return x.shape[axis] - 1 - apply(np.flip(x, axis), axis, keepdims)
        return function(x, axis, keepdims=bool(keepdims))

    return apply


operator("ArgMax")(_search(np.argmax))
operator("ArgMin")(_search(np.argmin))


def _along_rows(function: Function) -> Function:
    def apply(x: Any, *, opset: int, axis: int | None = None) -> Any:
        if opset >= 13:
            return F.jointly(function, x, [-1 if axis is None else axis])
        first = normalize_axis_index(1 if axis is None else axis, x.ndim)
        return F.jointly(function, x, range(first, x.ndim))

    return apply


def _log_softmax(x: Any) -> Any:
    x = x - x.max(-1, keepdims=True)
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


operator("Softmax")(_along_rows(functions.softmax))
operator("LogSoftmax")(_along_rows(_log_softmax))

# Normalisation

operator("standardize")(F.standardize)


@operator("BatchNormalization")
def _batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    *,
    count: int,
) -> Any:
    if training_mode or count > 1:  # how standardised weights are exported
        mean = variance = None
    return F.batch_norm(x, mean, variance, scale, bias, epsilon)


@operator("LayerNormalization", outputs=3)
def _layer_norm(
    x: Any,
    scale: Any,
    bias: Any = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    *,
    count: int,
) -> Any:
    axes = tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))
    y = F.affine(F.standardize(x, axes, epsilon), scale, bias)
    if count == 1:
        return y
    return y, x.mean(axes, keepdims=True), 1 / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@operator("InstanceNormalization")
def _instance_norm(x: Any, scale: Any, bias: Any, epsilon: float = 1e-5) -> Any:
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization")
def _group_norm(
    x: Any, scale: Any, bias: Any, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    return F.group_norm(x, num_groups, scale, bias, epsilon)


# Products


@operator("Gemm")
def _gemm(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    b = b if alpha == 1 else b * alpha
    c = c if c is None or beta == 1 else c * beta
    return F.affine((a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b), None, c)


@operator("Einsum")
def _einsum(*operands: Any, equation: str) -> Any:
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    hidden = [
        x.ndim - len(term.replace("...", "")) for x, term in zip(operands, terms, strict=True)
    ]
    dots = "".join(map(chr, range(256, 256 + max(hidden))))  # a label for each axis of "..."
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    result = result.replace("...", dots)
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, hidden, strict=True)]
    if any(len(set(term)) < len(term) for term in terms):
        raise ValueError(f"{equation!r} takes a diagonal, which is not supported")

    def arranged(x: Any, labels: str, *groups: list[str]) -> tuple[Any, list[list[int]]]:
        """With each group of labels in turn, and the other axes summed away."""
        order = [labels.index(c) for group in groups for c in group]
        rest = [d for d in range(x.ndim) if d not in order]
        sides = [[x.shape[labels.index(c)] for c in group] for group in groups]
        x = np.transpose(x, order + rest)
        return x.sum(tuple(range(len(order), x.ndim))).astype(x.dtype) if rest else x, sides

    x, labels = operands[0], terms[0]
    for place, (y, term) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
        needed = result + "".join(terms[place:])
        batch = [c for c in labels if c in term and c in needed]
        inner = [c for c in labels if c in term and c not in needed]
        rows = [c for c in labels if c not in term and c in needed]
        columns = [c for c in term if c not in labels and c in needed]
        x, (x_batch, tall, _) = arranged(x, labels, batch, rows, inner)
        y, (y_batch, _, wide) = arranged(y, term, batch, inner, columns)
        x = x.reshape(*x_batch, math.prod(tall), -1) @ y.reshape(*y_batch, -1, math.prod(wide))
        x, labels = x.reshape((*x.shape[:-2], *tall, *wide)), "".join(batch + rows + columns)
    return arranged(x, labels, list(result))[0]


@operator("Attention")
def _attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 1,
    kv_num_heads: int = 1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    qk_matmul_output_mode: int = 0,
) -> Any:
    joined = q.ndim == 3
    if joined:
        q, k, v = map(F.split_heads, (q, k, v), (q_num_heads, kv_num_heads, kv_num_heads))
    if k.shape[1] != q.shape[1]:
        k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = (q * (q.shape[-1] ** -0.5 if scale is None else scale)) @ k.mT
    scores = np.tanh(scores / softcap) * softcap if softcap else scores
    masks = [F.causal(*scores.shape[-2:])] if is_causal else []
    if mask is not None:
        masks.append(~mask if mask.dtype.kind == "b" else mask)
    result = F.attend(scores, v, masks)[0]
    return F.join_heads(result) if joined else result


# Windows


def _planar(kernel: Any) -> bool:
    return len(kernel) <= 2


def _slide(
    function: Function,
    arrays: list[Any],
    kernel: Any,
    auto_pad: str,
    pads: Any,
    strides: Any,
    dilations: Any,
) -> Any:
    """Call `function(*arrays, kernel, stride, padding, dilation)`, with a signal as one row."""
    count = len(kernel)
    if not _planar(kernel):
        raise ValueError(f"windows have one or two axes, not {count}")
    strides, dilations = strides or [1] * count, dilations or [1] * count
    pads = pads or [0] * 2 * count
    if auto_pad.startswith("SAME"):
        pads = F.same_padding(arrays[0].shape[2:], kernel, strides, dilations)
        pads = pads if auto_pad == "SAME_UPPER" else pads[count:] + pads[:count]
    if count == 2:
        return function(*arrays, kernel, strides, pads, dilations)
    geometry = [1, *kernel], [1, *strides], [0, pads[0], 0, pads[1]], [1, *dilations]
    return function(*(x[:, :, None] for x in arrays), *geometry)[:, :, 0]


@operator("Conv", kernel_shape=_planar)
def _conv(
    x: Any,
    w: Any,
    bias: Any = None,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    def planar(x: Any, w: Any, _: Any, stride: Any, padding: Any, dilation: Any) -> Any:
        return functions.conv2d(x, w, stride, padding, dilation, group)

    y = _slide(planar, [x, w], w.shape[2:], auto_pad, pads, strides, dilations)
    return F.channel_affine(y, None, bias)


@operator("ConvTranspose", kernel_shape=_planar)
def _conv_transpose(
    x: Any,
    w: Any,
    bias: Any = None,
    auto_pad: str = "NOTSET",
    dilations: Any = None,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    count, sides = x.ndim - 2, np.array(x.shape[2:])
    extra, steps = np.array(output_padding or [0] * count), strides or 1
    if output_shape or auto_pad.startswith("SAME"):
        full = (sides - 1) * steps + F.spans(w.shape[2:], dilations or [1] * count) + extra
        excess = full - (output_shape[-count:] if output_shape else sides * steps)
        extra, excess = extra + np.maximum(-excess, 0), np.maximum(excess, 0)
        before = excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2
        pads = _ints([before, excess - before])

    def planar(x: Any, w: Any, _: Any, stride: Any, padding: Any, dilation: Any) -> Any:
        return functions.conv_transpose2d(x, w, stride, padding, dilation, group, [0, *extra][-2:])

    y = _slide(planar, [x, w], w.shape[2:], "NOTSET", pads, strides, dilations)
    return F.channel_affine(y, None, bias)


@operator("MaxPool", kernel_shape=_planar)
def _max_pool(
    x: Any,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Any = None,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
) -> Any:
    planar = partial(F.max_pool, ceil_mode=bool(ceil_mode))
    return _slide(planar, [x], kernel_shape, auto_pad, pads, strides, dilations)


@operator("AveragePool", kernel_shape=_planar)
def _average_pool(
    x: Any,
    kernel_shape: Any,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    planar = partial(
        F.average_pool, ceil_mode=bool(ceil_mode), count_padding=bool(count_include_pad)
    )
    return _slide(planar, [x], kernel_shape, auto_pad, pads, strides, dilations)


@operator("Resize")
def _resize(
    x: Any,
    roi: Known = None,
    scales: Known = None,
    sizes: Known = None,
    axes: Any = None,
    mode: str = "nearest",
    **attributes: Any,
) -> Any:
    axes, by_size = axes or range(x.ndim), bool(_ints(sizes))
    wanted = dict(zip(axes, (sizes if by_size else scales).tolist(), strict=True))
    crops = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    if not crops and attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch":
        wanted = {d: n for d, n in wanted.items() if n != (x.shape[d] if by_size else 1)}
    if not wanted:
        return x
    convention = conventions.onnx(roi=roi if crops else None, **attributes)
    size, scale = (list(wanted.values()), None) if by_size else (None, list(wanted.values()))
    return resize(x, size, scale=scale, method=mode, convention=convention, axes=list(wanted))


# Shapes and movement

operator("Shape")(lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64))
operator("Size")(lambda x: np.array(x.size, np.int64))
operator("Concat")(lambda *parts, axis: np.concatenate(parts, axis))
operator("Transpose")(lambda x, perm=None: np.transpose(x, perm))
operator("Flatten")(
    lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
)


@operator("ConstantOfShape")
def _constant_of_shape(shape: Known, value: Any = None) -> Any:
    return public(np.full(_ints(shape), np.float32(0) if value is None else value.reshape(())))


@operator("Range")
def _range(start: Known, limit: Known, delta: Known, stash_type: int = 1) -> Any:
    return public(np.arange(_item(start), _item(limit), _item(delta)).astype(start.dtype))


@operator("Reshape")
def _reshape(x: Any, shape: Known, allowzero: int = 0) -> Any:
    return x.reshape([n if n or allowzero else x.shape[d] for d, n in enumerate(_ints(shape))])


@operator("Squeeze")
def _squeeze(x: Any, axes: Known = None) -> Any:
    return np.squeeze(x, None if axes is None else tuple(_ints(axes)))


@operator("Unsqueeze")
def _unsqueeze(x: Any, axes: Known) -> Any:
    return np.expand_dims(x, tuple(_ints(axes)))


@operator("Expand")
def _expand(x: Any, shape: Known) -> Any:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, _ints(shape)))


@operator("Tile")
def _tile(x: Any, repeats: Known) -> Any:
    return np.tile(x, _ints(repeats))


@operator("Slice")
def _slice(x: Any, starts: Known, ends: Known, axes: Known = None, steps: Known = None) -> Any:
    index, count = [slice(None)] * x.ndim, len(starts)
    columns = _ints(axes) or range(count), _ints(starts), _ints(ends), _ints(steps) or [1] * count
    for d, start, end, step in zip(*columns, strict=True):
        index[d] = slice(max(start, -x.shape[d]), end, step)
    return x[tuple(index)]


@operator("Split", outputs=math.inf)
def _split(x: Any, split: Known = None, axis: int = 0, num_outputs: int = 0, *, count: int) -> Any:
    sizes = _ints(split) or [-(-x.shape[axis] // count)] * count
    return tuple(np.split(x, _ints(np.cumsum(sizes[:-1])), axis))


@operator("Gather")
def _gather(x: Any, indices: Known, axis: int = 0) -> Any:
    if indices.ndim == 0:
        return x[(*(slice(None),) * normalize_axis_index(axis, x.ndim), int(indices), ...)]
    return np.take(x, public(indices), axis)


def _places(x: Any) -> Any:
    """Rearranging these, and taking them from `x`, rearranges a secret."""
    return np.arange(x.size).reshape(x.shape)


@operator("GatherElements")
def _gather_elements(x: Any, indices: Known, axis: int = 0) -> Any:
    index = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return np.take(x, public(_places(x)[tuple(index)]))


@operator("GatherND")
def _gather_nd(x: Any, indices: Known, batch_dims: int = 0) -> Any:
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.take(x, public(_places(x)[(*batch, *np.moveaxis(indices, -1, 0))]))


@operator("ScatterND", reduction=lambda name: name == "none")
def _scatter_nd(x: Any, indices: Known, updates: Any, reduction: str = "none") -> Any:
    places = _places(x)
    places[tuple(np.moveaxis(indices, -1, 0))] = x.size + _places(updates)
    return np.take(np.concatenate([x.ravel(), updates.ravel()]), public(places))


@operator("Pad")
def _pad(x: Any, pads: Known, value: Any = None, axes: Known = None, mode: Any = "constant") -> Any:
    widths = np.zeros((x.ndim, 2), int)
    widths[_ints(axes) or slice(None)] = pads.reshape(2, -1).T
    added = np.maximum(widths, 0).tolist()
    kept = tuple(slice(before, -after or None) for before, after in np.maximum(-widths, 0).tolist())
    if mode != "constant":
        return np.pad(x[kept], added, mode)
    if value is not None and is_secret(x) and not is_secret(value) and _item(value) < -HUGE:
        value = public(np.array(-LIMIT, x.dtype))  # "same" max-pooling pads with -inf
    return np.pad(x, added, constant_values=0 if value is None else value.reshape(()))[kept]


@operator("Trilu")
def _trilu(x: Any, k: Known = None, upper: int = 1) -> Any:
    kept = (np.triu if upper else np.tril)(np.ones(x.shape[-2:], bool), sum(_ints(k)))
    return np.where(public(kept), x, x.dtype.type(0))


@operator("DepthToSpace")
def _depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (batch, _, height, width), b = x.shape, blocksize
    if mode == "DCR":
        x = x.reshape(batch, b, b, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(batch, -1, b, b, height, width).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(batch, -1, height * b, width * b)


@operator("SpaceToDepth")
def _space_to_depth(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (batch, channels, height, width), b = x.shape, blocksize
    x = x.reshape(batch, channels, height // b, b, width // b, b)
    x = x.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape(batch, -1, height // b, width // b)
