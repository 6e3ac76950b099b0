"""Layers with torch's names, arguments and state-dict keys, as they are in ``eval()`` mode."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from interpkit._resize import resize
from interpkit._torch_modes import MODES
from interpkit.secure.graph import functions
from interpkit.secure.nn import functional as F
from interpkit.secure.nn.module import Module, Parameter

Size = int | Sequence[int]

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
# torch has Lanczos only with antialiasing, which its Upsample lacks.
_UPSAMPLE_MODES = {mode: each for mode, each in MODES.items() if mode != "lanczos"}


def _pair(value: Any, name: str, least: int = 1) -> tuple[int, ...]:
    pair = tuple(map(operator.index, value if np.ndim(value) else (value, value)))
    if len(pair) != 2 or min(pair) < least:
        raise ValueError(f"{name} takes one or two numbers of at least {least}, not {value!r}")
    return pair


def _one_of(value: str, name: str, choices: Iterable[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name}={value!r} is not one of {', '.join(choices)}")
    return value


def _uniform(shape: Size, fan_in: float) -> Any:
    """Torch's first values."""
    if np.min(shape) < 1:
        raise ValueError(f"a layer's sizes must be positive, and its weights would be {shape}")
    values = np.random.default_rng().random(shape, np.float32)
    return Parameter((2 * values - 1) / math.sqrt(fan_in))


def _full(shape: Size, value: float, wanted: bool = True) -> Any:
    return Parameter(np.full(shape, value, np.float32)) if wanted else None


class ModuleList(Module):
    """Modules under the keys 0, 1 and so on."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        for module in modules or ():
            self.append(module)

    def _add(self, name: str, module: Module) -> None:
        if not isinstance(module, Module):
            kind = f"{type(module).__module__}.{type(module).__name__}"
            raise TypeError(f"expected a Module of interpkit.secure.nn, not a {kind}")
        setattr(self, name, module)

    def append(self, module: Module) -> None:
        self._add(str(len(self)), module)

    def __iter__(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = list(self.named_children())[index]
        if isinstance(chosen, tuple):
            return chosen[1]
        part = Sequential(dict(chosen))
        part._path = self._path
        return part


class Sequential(ModuleList):
    """Modules, or one dict of named modules, each applied to the result of the last."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        first = modules[0] if len(modules) == 1 else None
        pairs: Any = first.items() if isinstance(first, Mapping) else enumerate(modules)
        for name, module in pairs:
            self._add(str(name), module)

    def forward(self, x: Any) -> Any:
        for module in self:
            x = module(x)
        return x


class Linear(Module):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = _uniform((out_features, in_features), in_features)
        self.bias = _uniform(out_features, in_features) if bias else None

    def forward(self, x: Any) -> Any:
        return F.linear(x, self.weight, self.bias)


class _Planar(Module):
    """A layer on images, with or without a batch."""

    _batched: Callable[[Any], Any]

    def forward(self, x: Any) -> Any:
        if x.ndim not in (3, 4):
            raise ValueError(
                f"{type(self).__name__} takes ([batch,] channels, height, width), not {x.shape}"
            )
        return self._batched(x) if x.ndim == 4 else self._batched(x[None])[0]


class _Convolution(_Planar):
    def _declare(self, outer: int, inner: int, kernel_size: Size, groups: int) -> int:
        """Make the weight, and give its fan-in."""
        if groups < 1 or outer % groups or inner % groups:
            raise ValueError(f"groups={groups} must divide in_channels and out_channels")
        self.kernel_size, self.groups = _pair(kernel_size, "kernel_size"), groups
        fan_in = inner // groups * math.prod(self.kernel_size)
        self.weight = _uniform((outer, inner // groups, *self.kernel_size), fan_in)
        return fan_in


class Conv2d(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        self.in_channels, self.out_channels = in_channels, out_channels
        fan_in = self._declare(out_channels, in_channels, kernel_size, groups)
        self.bias = _uniform(out_channels, fan_in) if bias else None
        self.stride, self.dilation = _pair(stride, "stride"), _pair(dilation, "dilation")
        self.padding_mode = _one_of(padding_mode, "padding_mode", _PAD_MODES)
        if not isinstance(padding, str):
            self._padding: Sequence[int] = _pair(padding, "padding", 0) * 2
        elif _one_of(padding, "padding", ("valid", "same")) == "valid":
            self._padding = (0,) * 4
        elif self.stride == (1, 1):
            self._padding = F.same_padding((1, 1), self.kernel_size, self.stride, self.dilation)
        else:
            raise ValueError(f"padding='same' needs a stride of 1, not {stride}")

    def _batched(self, x: Any) -> Any:
        padding = self._padding
        if self.padding_mode != "zeros":
            mode: Any = _PAD_MODES[self.padding_mode]
            widths = [(0, 0), (0, 0), *zip(padding[:2], padding[2:], strict=True)]
            x, padding = np.pad(x, widths, mode), (0,) * 4
        y = functions.conv2d(x, self.weight, self.stride, padding, self.dilation, self.groups)
        return F.channel_affine(y, None, self.bias)


class ConvTranspose2d(_Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        padding_mode: str = "zeros",
    ) -> None:
        _one_of(padding_mode, "padding_mode", ["zeros"])
        self.in_channels, self.out_channels = in_channels, out_channels
        fan_in = self._declare(in_channels, out_channels, kernel_size, groups)
        self.bias = _uniform(out_channels, fan_in) if bias else None
        self.stride, self.dilation = _pair(stride, "stride"), _pair(dilation, "dilation")
        self.padding = _pair(padding, "padding", 0)
        self.output_padding = _pair(output_padding, "output_padding", 0)

    def _batched(self, x: Any) -> Any:
        geometry = self.stride, self.padding * 2, self.dilation, self.groups, self.output_padding
        y = functions.conv_transpose2d(x, self.weight, *geometry)
        return F.channel_affine(y, None, self.bias)


class BatchNorm2d(Module):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        self.num_features, self.eps = num_features, eps
        self.weight = _full(num_features, 1, affine)
        self.bias = _full(num_features, 0, affine and bias)
        self.running_mean = _full(num_features, 0, track_running_stats)
        self.running_var = _full(num_features, 1, track_running_stats)

    def forward(self, x: Any) -> Any:
        if x.ndim != 4 or x.shape[1] != self.num_features:
            raise ValueError(f"expected (batch, {self.num_features}, height, width), not {x.shape}")
        statistics = self.running_mean, self.running_var
        return F.batch_norm(x, *statistics, self.weight, self.bias, self.eps)


class GroupNorm(Module):
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}")
        self.num_groups, self.eps = num_groups, eps
        self.weight = _full(num_channels, 1, affine)
        self.bias = _full(num_channels, 0, affine and bias)

    def forward(self, x: Any) -> Any:
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(Module):
    def __init__(
        self,
        normalized_shape: Size,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape, self.eps = tuple(np.atleast_1d(normalized_shape).tolist()), eps
        self.weight = _full(normalized_shape, 1, elementwise_affine)
        self.bias = _full(normalized_shape, 0, elementwise_affine and bias)

    def forward(self, x: Any) -> Any:
        count = len(self.normalized_shape)
        if x.shape[-count:] != self.normalized_shape:
            raise ValueError(f"expected a shape ending in {self.normalized_shape}, not {x.shape}")
        return F.affine(F.standardize(x, range(-count, 0), self.eps), self.weight, self.bias)


class _Pool(_Planar):
    def __init__(
        self, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
    ) -> None:
        kernel, sides = _pair(kernel_size, "kernel_size"), _pair(padding, "padding", 0)
        if any(2 * side > length for side, length in zip(sides, kernel, strict=True)):
            raise ValueError(f"padding={padding} is more than half of kernel_size={kernel_size}")
        steps = kernel if stride is None else _pair(stride, "stride")
        self._geometry = kernel, steps, sides * 2, _pair(dilation, "dilation"), ceil_mode


def _no_indices(return_indices: bool) -> None:
    if return_indices:
        raise ValueError("return_indices=True is not supported: secrets cannot be indices")


class MaxPool2d(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        _no_indices(return_indices)
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def _batched(self, x: Any) -> Any:
        return F.max_pool(x, *self._geometry)


class AvgPool2d(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def _batched(self, x: Any) -> Any:
        return F.average_pool(x, *self._geometry, self.count_include_pad, self.divisor_override)


class _AdaptivePool(_Planar):
    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        self.output_size = output_size

    def _size(self, x: Any) -> tuple[int, ...]:
        size = self.output_size
        sides = size if isinstance(size, Sequence) else (size, size)
        kept = [x.shape[2 + d % 2] if side is None else side for d, side in enumerate(sides)]
        return _pair(kept, "output_size")


class AdaptiveAvgPool2d(_AdaptivePool):
    def _batched(self, x: Any) -> Any:
        return F.adaptive_average_pool(x, self._size(x))


class AdaptiveMaxPool2d(_AdaptivePool):
    def __init__(
        self, output_size: int | Sequence[int | None] | None, return_indices: bool = False
    ) -> None:
        _no_indices(return_indices)
        super().__init__(output_size)

    def _batched(self, x: Any) -> Any:
        return F.adaptive_max_pool(x, self._size(x))


class Upsample(Module):
    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        if (size is None) == (scale_factor is None):
            raise ValueError(f"give either size or scale_factor, not {size} and {scale_factor}")
        self.size, self.scale_factor = size, scale_factor
        self.mode = _one_of(mode, "mode", _UPSAMPLE_MODES)
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, x: Any) -> Any:
        method, counts = _UPSAMPLE_MODES[self.mode]
        if x.ndim - 2 not in counts:
            ranks = " or ".join(str(count + 2) for count in counts)
            raise ValueError(f"mode={self.mode!r} takes {ranks} axes, not shape {x.shape}")
        size, scale = self.size, self.scale_factor
        if scale is not None and self.recompute_scale_factor:
            size, scale = np.multiply(x.shape[2:], scale).astype(int).tolist(), None
        return resize(
            x,
            (size,) * (x.ndim - 2) if isinstance(size, int) else size,
            scale=scale,
            method=method,
            convention="torch",
            axes=tuple(range(2, x.ndim)),
            align_corners=bool(self.align_corners),
        )


class Flatten(Module):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Any:
        start, end = (normalize_axis_index(d, x.ndim) for d in (self.start_dim, self.end_dim))
        if start > end:
            raise ValueError(f"start_dim={self.start_dim} comes after end_dim={self.end_dim}")
        return F.flatten(x, start, end + 1)


class Identity(Module):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Arguments are ignored, so that it can stand in for any layer."""

    def forward(self, x: Any) -> Any:
        return x


class Dropout(Identity):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = p


class _Activation(Module):
    def __init__(self, inplace: bool = False) -> None:
        """The input is never changed, whatever `inplace` says."""


class ReLU(_Activation):
    forward = staticmethod(F.relu)


class ReLU6(_Activation):
    def forward(self, x: Any) -> Any:
        return np.clip(x, 0, 6)


class LeakyReLU(Module):
    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Any:
        return F.leaky_relu(x, self.negative_slope)


class GELU(Module):
    def __init__(self, approximate: str = "none") -> None:
        self.approximate = _one_of(approximate, "approximate", ("none", "tanh"))

    def forward(self, x: Any) -> Any:
        return functions.gelu(x, self.approximate)


class SiLU(_Activation):
    forward = staticmethod(functions.silu)


class Hardswish(_Activation):
    forward = staticmethod(F.hardswish)


class Hardsigmoid(_Activation):
    forward = staticmethod(F.hardsigmoid)


class Sigmoid(Module):
    forward = staticmethod(functions.sigmoid)


class Tanh(Module):
    def forward(self, x: Any) -> Any:
        return np.tanh(x)


class Softmax(Module):
    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Any:
        implicit = 0 if x.ndim in (1, 3) else 1  # torch's choice
        return functions.softmax(x, implicit if self.dim is None else self.dim)


class MultiheadAttention(Module):
    """Masks are added to the scores, or are True where a key is hidden. They may be secret."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.embed_dim, self.num_heads, self.batch_first = embed_dim, num_heads, batch_first
        self.add_zero_attn = add_zero_attn
        widths = embed_dim, kdim or embed_dim, vdim or embed_dim
        if len(set(widths)) == 1:
            self.in_proj_weight = _uniform((3 * embed_dim, embed_dim), 4 * embed_dim / 6)
        else:
            self.in_proj_weight = None
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
                _uniform((embed_dim, width), (embed_dim + width) / 6) for width in widths
            )
        self.in_proj_bias = _full(3 * embed_dim, 0, bias)
        self.bias_k, self.bias_v = (
            _uniform((1, 1, embed_dim), embed_dim / 3) if add_bias_kv else None for _ in "kv"
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.out_proj.bias = _full(embed_dim, 0, bias)

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Any, Any]:
        single = query.ndim == 2
        if {query.ndim, key.ndim, value.ndim} not in ({2}, {3}) or key.shape[:-1] != value.shape[
            :-1
        ]:
            raise ValueError(
                f"query {query.shape}, key {key.shape} and value {value.shape} must all have "
                "2 or 3 axes, with a value for each key"
            )
        q, k, v = self._projected(
            x[None] if single else x if self.batch_first else x.swapaxes(0, 1)
            for x in (query, key, value)
        )
        masks = self._masks(len(q), q.shape[1], k.shape[1], key_padding_mask, attn_mask, single)
        if is_causal and attn_mask is None:
            masks.append(F.causal(q.shape[1], k.shape[1]))
        for wanted, rows in (
            (self.bias_k is not None, (self.bias_k, self.bias_v)),
            (self.add_zero_attn, (0, 0)),
        ):
            if wanted:  # one more key, which no mask hides
                k, v = (
                    np.concatenate([x, np.zeros_like(x[:, :1]) + row], 1)
                    for x, row in zip((k, v), rows, strict=True)
                )
                masks = [np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, 1)]) for mask in masks]
        q, k, v = (F.split_heads(x, self.num_heads) for x in (q, k, v))
        result, weights = F.attend(q @ k.mT, v, masks)
        result = self.out_proj(F.join_heads(result))
        result = result[0] if single else result if self.batch_first else result.swapaxes(0, 1)
        if not need_weights:
            return result, None
        weights = weights.mean(1) if average_attn_weights else weights
        return result, weights[0] if single else weights

    def _projected(self, inputs: Iterable[Any]) -> Iterator[Any]:
        if self.in_proj_weight is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        else:
            weights = np.split(self.in_proj_weight, 3)
        biases: Any = [None] * 3 if self.in_proj_bias is None else np.split(self.in_proj_bias, 3)
        # Scaling the weights and not the scores is free for their owner.
        scale = (self.embed_dim // self.num_heads) ** -0.5
        weights[0], biases[0] = weights[0] * scale, None if biases[0] is None else biases[0] * scale
        return map(F.linear, inputs, weights, biases)

    def _masks(
        self, batch: int, queries: int, keys: int, padding: Any, pairs: Any, single: bool
    ) -> list[Any]:
        """In shapes that broadcast to (batch, heads, queries, keys)."""
        each = (queries, keys)
        masks = []
        for name, mask, shapes in (
            ("key_padding_mask", padding, {(batch, keys)[single:]: (batch, 1, 1, keys)}),
            ("attn_mask", pairs, {each: each, (batch * self.num_heads, *each): (batch, -1, *each)}),
        ):
            if mask is None:
                continue
            if mask.shape not in shapes or mask.dtype.kind not in "bf":
                raise ValueError(
                    f"{name} must be bool or float of shape {' or '.join(map(str, shapes))}, "
                    f"not {mask.dtype} of shape {mask.shape}"
                )
            masks.append(mask.reshape(shapes[mask.shape]))
        return masks
