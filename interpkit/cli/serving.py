"""`interpkit serve`."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from interpkit.cli._options import CLUSTER, Commands, add_outputs, add_threads, given
from interpkit.cli._signals import until_stopped
from interpkit.cli._terminal import show

if TYPE_CHECKING:
    from interpkit.secure.net import Cluster

SERVER = ("outputs", "weights", "key", "clients", "queue", "per_client", "batch", "threads")


def add_commands(commands: Commands) -> None:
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
    add_outputs(parser, "an output to serve")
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


def _serve(arguments: argparse.Namespace) -> int:
    options = given(arguments, *SERVER)

    def serve() -> None:
        from interpkit.secure.net import Cluster
        from interpkit.secure.serving import Server, trial

        if arguments.local:
            trial.serve(arguments.folder, arguments.cluster, _announce, **options)
        cluster = Cluster.load(arguments.cluster or CLUSTER)
        Server(cluster, arguments.role, arguments.folder, **options).serve()

    if arguments.local and arguments.key:
        raise ValueError("--local takes all its keys from beside the cluster file, not --key")
    return until_stopped("the trial" if arguments.local else f"party {arguments.role}", serve)


def _announce(cluster: "Cluster") -> None:
    show("Ready. This machine holds every role, so nothing is hidden from it. Now try:")
    show(f"  interpkit predict PHOTO --cluster {shlex.quote(str(cluster.path))}")
