"""`interpkit freeze`, `inspect`, `serve`, `predict` and `status`."""

import argparse
import os
import shlex
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interpkit._files import atomic_write
from interpkit.cli import _formats as formats
from interpkit.cli._options import add_file_options, number
from interpkit.cli._paths import Job, identity, pair_up
from interpkit.cli._terminal import explain, message, printable
from interpkit.cli.cluster import add_threads, given, until_stopped

if TYPE_CHECKING:
    from interpkit.secure.serving import Client, Model
    from interpkit.secure.spec import Array

    Commands = argparse._SubParsersAction[argparse.ArgumentParser]

CLUSTER = Path("cluster.toml")
PREPROCESSING = ("fit", "short_side", "mean", "std", "method", "convention", "antialias")
SERVER = ("clients", "queue", "per_client", "batch", "threads")  # what both parties take
LUMA = (0.299, 0.587, 0.114)


def add_commands(commands: "Commands") -> None:
    for add in _add_freeze, _add_inspect, _add_serve, _add_predict, _add_status:
        add(commands)


def _add_freeze(commands: "Commands") -> None:
    parser = commands.add_parser(
        "freeze",
        help="prepare an ONNX model for private serving",
        description="Write DIR/model.public, with the network and its preprocessing, for both "
        "parties, and DIR/weights.safetensors, for party b alone.",
    )
    parser.add_argument("onnx", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-o", dest="folder", type=Path, required=True, metavar="DIR")
    _add_outputs(parser, "an output that clients get")
    parser.add_argument("--overwrite", action="store_true", help="replace a frozen model in DIR")
    add = parser.add_argument_group("preprocessing, which the servers do on shares").add_argument
    add("--size", type=_size, metavar="WxH", help="of the model's input, if it leaves that open")
    add("--fit", help="crop (default), crop-floor, stretch or letterbox")
    add("--short-side", type=number(int), metavar="N", help="before a crop (default: just cover)")
    add("--mean", type=float, nargs="+", metavar="X", help="on the 0..1 scale (default: 0)")
    add("--std", type=float, nargs="+", metavar="X", help="on the 0..1 scale (default: 1)")
    add("--method", help="as for resize (default: linear)")
    add("--convention", help="pillow (default), opencv, torch or onnx")
    add("--antialias", action=argparse.BooleanOptionalAction, help="default: the convention's")
    add("--max-pixels", type=number(int), metavar="N", help="of a photograph (default: 16777216)")
    parser.set_defaults(run=_freeze)


def _add_inspect(commands: "Commands") -> None:
    parser = commands.add_parser(
        "inspect",
        help="show what a frozen model or a graph file computes, for whom, and at what cost",
        description="Show inputs, outputs, receivers, public constants, digest and cost.",
    )
    parser.add_argument("path", type=Path, metavar="PATH", help="a frozen folder or a graph file")
    _add_outputs(parser, "an output to be served")
    parser.add_argument(
        "--photo", type=_size, metavar="WxH", help="the size to cost (default: 500x375)"
    )
    parser.set_defaults(run=_inspect)


def _add_serve(commands: "Commands") -> None:
    parser = commands.add_parser(
        "serve",
        help="serve a frozen model as party a or b",
        description="Answer clients until Ctrl-C or SIGTERM, beside the other party and "
        "`interpkit dealer`. It logs times and sizes to standard error.",
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="from `interpkit freeze`")
    who = parser.add_mutually_exclusive_group(required=True)
    who.add_argument("--role", choices=("a", "b"), help="b owns the weights")
    who.add_argument(
        "--local", action="store_true", help="run all three roles on loopback, for a trial"
    )
    add("--cluster", type=Path, metavar="FILE", help=f"default: {CLUSTER}, or for --local new keys")
    add("--key", type=Path, metavar="FILE", help="default: ROLE.key beside the cluster file")
    add("--weights", type=Path, metavar="FILE", help="for b (default: DIR/weights.safetensors)")
    add(
        "--clients",
        type=Path,
        metavar="DIR",
        help="their certificates (default: clients, beside the cluster file)",
    )
    _add_outputs(parser, "an output to serve")
    add("--queue", type=int, metavar="N", help="requests to hold at a time (default: 64)")
    add(
        "--per-client", type=int, metavar="N", help="of those, from one client (default: a quarter)"
    )
    add(
        "--batch",
        type=int,
        metavar="N",
        help="requests that a runs together (default: 4, or 1 if b is within 1 ms)",
    )
    add_threads(parser)
    parser.set_defaults(run=_serve)


def _add_predict(commands: "Commands") -> None:
    parser = commands.add_parser(
        "predict",
        help="run a served model on photographs that no server sees",
        description="Split each photograph, send a share to each party, and combine their answers. "
        "The servers learn its size.",
    )
    add = parser.add_argument
    add("photographs", type=Path, nargs="+", metavar="PHOTO")
    _add_outputs(parser, "an output to show and save")
    add("--top", type=number(int), default=5, metavar="N", help="scores to show (default: 5)")
    add("--labels", type=Path, metavar="FILE", help="the names of the classes, one on each line")
    add("-o", dest="arrays", metavar="DIR", help="save the outputs as DIR/NAME.npz")
    add("--masks", metavar="DIR", help="save a mask of the photograph's size as DIR/NAME.png")
    add(
        "--threshold", type=float, default=0, metavar="X", help="of a one-channel mask (default: 0)"
    )
    _add_client(parser)
    add_file_options(parser, reads=True, writes=False)
    parser.set_defaults(run=_predict)


def _add_status(commands: "Commands") -> None:
    parser = commands.add_parser(
        "status",
        help="ask both servers how they are",
        description="It needs a client's key, and exits with 1 unless both servers are ready.",
    )
    parser.add_argument(
        "--wait", type=number(float), default=0, metavar="SECONDS", help="for both to be ready"
    )
    _add_client(parser)
    parser.set_defaults(run=_status)


def _add_outputs(parser: argparse.ArgumentParser, what: str) -> None:
    text = f"{what}; may be repeated (default: all)"
    parser.add_argument("--output", dest="outputs", action="append", metavar="NAME", help=text)


def _add_client(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("servers").add_argument
    add("--cluster", type=Path, default=CLUSTER, metavar="FILE", help=f"default: {CLUSTER}")
    add("--key", type=Path, metavar="FILE", help="default: client.key beside the cluster file")
    add("--digest", metavar="HEX", help="accept only this model, as `inspect` shows it")
    add("--timeout", type=float, metavar="SECONDS", help="default: the cluster file's")


def _size(text: str) -> tuple[int, int]:
    width, cross, height = text.lower().partition("x")
    return int(number(int)(height if cross else width)), int(number(int)(width))


def _show(text: object) -> None:
    print(*map(printable, str(text).split("\n")), sep="\n", flush=True)


def _freeze(arguments: argparse.Namespace) -> int:
    from interpkit.secure.serving.frozen import OWNER, PRIVATE, PUBLIC, freeze

    folder = arguments.folder
    options = given(arguments, "outputs", "size", "overwrite", "max_pixels", *PREPROCESSING)
    try:
        _show(freeze(arguments.onnx, folder, **options).describe())
    except (ArithmeticError, NotImplementedError, TypeError) as error:  # it cannot run on shares
        raise ValueError(" ".join([str(error), *getattr(error, "__notes__", ())])) from None
    _show(f"Wrote {folder / PUBLIC} for both parties, and {folder / PRIVATE} for {OWNER} alone.")
    return 0


def _inspect(arguments: argparse.Namespace) -> int:
    from interpkit.secure import Graph, cost
    from interpkit.secure.serving.frozen import PUBLIC, Frozen

    path = arguments.path.parent if arguments.path.name == PUBLIC else arguments.path
    if path.is_dir():
        _show(Frozen.load(path, arguments.outputs).describe(arguments.photo))
    elif arguments.outputs or arguments.photo:
        raise ValueError(f"--output and --photo are for a frozen folder, which {path} is not")
    else:
        graph = Graph.load(path)
        _show(f"{graph}\n  cost: {cost(graph)}")
    return 0


def _serve(arguments: argparse.Namespace) -> int:
    def serve() -> None:
        from interpkit.secure.net import Cluster
        from interpkit.secure.serving import Server

        options = given(arguments, "outputs", "weights", "key", *SERVER)
        cluster = Cluster.load(arguments.cluster or CLUSTER)
        Server(cluster, arguments.role, arguments.folder, **options).serve()

    if arguments.local:
        return until_stopped("the trial", lambda: _serve_locally(arguments))
    return until_stopped(f"party {arguments.role}", serve)


def _serve_locally(arguments: argparse.Namespace) -> None:
    from interpkit.secure.net import Cluster
    from interpkit.secure.serving import Client, Server, trial

    if arguments.key:
        raise ValueError("--local takes all its keys from beside the cluster file, not --key")
    with ExitStack() as stack:
        if arguments.cluster:
            cluster = Cluster.load(arguments.cluster)
            trial.check_loopback(cluster)
        else:
            keys = stack.enter_context(tempfile.TemporaryDirectory(prefix="interpkit-"))
            cluster = trial.loopback_cluster(keys)
        options = given(arguments, "outputs", "weights", *SERVER)
        Server(cluster, "b", arguments.folder, **options)  # one error, before any role listens
        client = Client(cluster)
        commands = trial.commands(cluster, arguments.folder, **options)
        processes = stack.enter_context(trial.running(commands))
        while not all(each.ready for each in client.status(wait=0.2).values()):
            trial.check_alive(processes)
        _show("Ready. This machine holds every role, so nothing is hidden from it. Now try:")
        _show(f"  interpkit predict PHOTO --cluster {shlex.quote(str(cluster.path))}")
        while True:
            trial.check_alive(processes)
            time.sleep(0.2)


def _client(arguments: argparse.Namespace) -> "Client":
    from interpkit.secure.serving import Client

    return Client(arguments.cluster, **given(arguments, "key", "digest", "timeout"))


def _status(arguments: argparse.Namespace) -> int:
    found = _client(arguments).status(arguments.wait)
    for role, status in found.items():
        _show(f"{role}: {status}")
    return 0 if all(status.ready for status in found.values()) else 1


def _predict(arguments: argparse.Namespace) -> int:
    from interpkit.secure import PeerError
    from interpkit.secure.serving.wire import chosen_outputs

    arrays = _targets(arguments, arguments.arrays, ".npz")
    masks = _targets(arguments, arguments.masks, ".png")
    client = _client(arguments)
    model = client.model()
    names = chosen_outputs(arguments.outputs, model.outputs)
    mask = _mask_among(names, model) if masks else ""
    labels = _labels(arguments.labels, [model.outputs[name] for name in names])
    status = 0
    for path in arguments.photographs:
        try:
            pixels = _photograph(path, model.preprocessing.channels, arguments)
            outputs = client.predict(pixels, names)
            print(printable(path))
            for name, values in outputs.items():
                print(printable(f"  {name}: {_summary(values, arguments.top, labels)}"), flush=True)
            if job := arrays.pop(identity(path), None):
                _save_arrays(outputs, job)
            if job := masks.pop(identity(path), None):
                drawn = model.preprocessing.mask(outputs[mask], pixels.shape, arguments.threshold)
                _save_mask(drawn, job)
        except (OSError, ValueError) as error:
            print(message(path, explain(error, path)), file=sys.stderr)
            status = 1
            if isinstance(error, PeerError):  # the rest would meet the same
                break
    return status


def _targets(arguments: argparse.Namespace, folder: str | None, suffix: str) -> dict[object, Job]:
    """Where each photograph's result goes. A clash is refused before anything is sent."""
    if folder is None:
        return {}
    files = [path for path in arguments.photographs if not path.is_dir()]
    pairing = pair_up(files, os.path.join(folder or ".", ""), suffix, arguments.overwrite)
    for source, why in pairing.refused:
        raise ValueError(f"{source}: {why}")
    return {identity(job.source): job for job in pairing.jobs}


def _is_scores(shape: tuple[int, ...]) -> bool:
    return sum(side > 1 for side in shape) == 1


def _mask_among(names: list[str], model: "Model") -> str:
    shapes = {name: model.outputs[name] for name in names}
    found = [name for name, shape in shapes.items() if len(shape) > 2 and not _is_scores(shape)]
    if len(found) != 1:
        raise ValueError(f"--masks needs just one image among the outputs {shapes}; see --output")
    return found[0]


def _labels(path: Path | None, shapes: list[tuple[int, ...]]) -> list[str]:
    if path is None:
        return []
    try:
        labels = path.read_text("utf-8-sig").rstrip("\n").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text in UTF-8") from None
    if not any(_is_scores(shape) and len(labels) in shape for shape in shapes):
        raise ValueError(f"{path} has {len(labels)} lines, but the outputs have shapes {shapes}")
    return labels


def _summary(values: "Array", top: int, labels: list[str]) -> str:
    flat = values.ravel()
    if flat.size == 1:
        return f"{flat[0].item():.6g}"
    if not _is_scores(values.shape):
        return f"{values.dtype} {values.shape}, from {flat.min():.4g} to {flat.max():.4g}"
    names: Any = labels if len(labels) == flat.size else range(flat.size)
    best = (-flat.astype(float)).argsort(kind="stable")[:top]
    return ", ".join(f"{names[i]} ({flat[i].item():.4g})" for i in best)


def _photograph(path: Path, channels: int, arguments: argparse.Namespace) -> "Array":
    """Upright, and grey or RGB as the model wants it."""
    from interpkit.cli._pictures import read_picture

    if path.exists() and not path.is_file():
        raise ValueError("it is not a plain file")
    path.stat()  # a missing file's own error is clearer than a codec's
    picture = read_picture(path, arguments.max_pixels, arguments.salvage)
    pixels = picture.pixels[..., None] if picture.pixels.ndim == 2 else picture.pixels
    if lost := picture.traits & {formats.CMYK, formats.FRAMES}:
        raise ValueError(f"a model cannot take {' or '.join(sorted(lost))}")
    if pixels.dtype != "uint8" or pixels.ndim != 3:
        raise ValueError(f"it holds {pixels.dtype} of shape {pixels.shape}, not an 8-bit image")
    if formats.ALPHA in picture.traits and channels in (1, 3):
        pixels = pixels[..., :-1]
    if (pixels.shape[2], channels) == (1, 3):
        pixels = pixels.repeat(3, 2)
    elif (pixels.shape[2], channels) == (3, 1):
        pixels = (pixels @ LUMA).round().astype("uint8")[..., None]
    return pixels


def _save_arrays(outputs: "dict[str, Array]", job: Job) -> None:
    from zipfile import ZipFile

    import numpy as np

    job.target.parent.mkdir(parents=True, exist_ok=True)
    # Not `np.savez`, which would take an output named "file" for its own argument.
    with atomic_write(job.target, overwrite=job.replaces) as file, ZipFile(file, "w") as archive:
        for name, values in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)


def _save_mask(mask: "Array", job: Job) -> None:
    from interpkit.cli._pictures import Picture, write_picture

    job.target.parent.mkdir(parents=True, exist_ok=True)
    write_picture(Picture(mask, (0, 1)), job.target, 100, job.replaces)
