"""`interpkit cluster` and `interpkit dealer`."""

import argparse
from pathlib import Path

from interpkit.cli._options import Commands, add_threads, given
from interpkit.cli._signals import until_stopped

ROLES = ("a", "b", "dealer")
ADDRESSES = (*ROLES, "a_clients", "b_clients")


def add_commands(commands: Commands) -> None:
    cluster = commands.add_parser(
        "cluster",
        help="make keys and the cluster file for secure mode",
        description="For a trial on one machine, use init. On three machines, each role runs "
        "keygen and publishes its certificate, and then anyone runs write.",
    )
    steps = cluster.add_subparsers(title="commands", metavar="COMMAND", required=True)

    init = steps.add_parser(
        "init",
        help="write a cluster file and all keys, for a trial on one machine",
        description="Write cluster.toml, and a key and a certificate for each role and for one "
        "client. Whoever holds these keys can play every role, so this is for trials. Nothing is "
        "overwritten.",
    )
    _add_folder(init)
    _add_settings(init)
    init.set_defaults(run=_init)

    keygen = steps.add_parser(
        "keygen",
        help="make one role's key and certificate",
        description="Write ROLE.key, which stays on this machine, and ROLE.crt, which goes to "
        "the other roles. Nothing is overwritten.",
    )
    keygen.add_argument(
        "role", choices=(*ROLES, "client"), metavar="ROLE", help="a, b, dealer or client"
    )
    _add_folder(keygen)
    keygen.add_argument("--days", type=int, help="how long the certificate lasts (default: 730)")
    keygen.set_defaults(run=_keygen)

    write = steps.add_parser(
        "write",
        help="write a cluster file from published certificates",
        description="Write cluster.toml from the three certificates. It needs no key. Compare the "
        "fingerprints that it prints with those that keygen printed.",
    )
    _add_folder(write)
    _add_settings(write)
    for role in ROLES:
        write.add_argument(
            f"--{role}-certificate", type=Path, metavar="FILE", help=f"default: DIR/{role}.crt"
        )
    write.set_defaults(run=_write)

    dealer = commands.add_parser(
        "dealer",
        help="run the dealer of a cluster",
        description="Supply randomness to parties a and b, job after job, until Ctrl-C or SIGTERM. "
        "The dealer never sees their data. It logs to standard error.",
    )
    dealer.add_argument("cluster", type=Path, metavar="CLUSTER", help="the cluster file")
    dealer.add_argument(
        "--key", type=Path, metavar="FILE", help="default: dealer.key beside the cluster file"
    )
    add_threads(dealer)
    dealer.set_defaults(run=_dealer)


def _add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: this folder"
    )


def _add_settings(parser: argparse.ArgumentParser) -> None:
    for role in ROLES:
        parser.add_argument(
            f"--{role}", metavar="HOST[:PORT]", help=f"the address of {role} (default: loopback)"
        )
    for role in "ab":
        parser.add_argument(
            f"--{role}-clients",
            metavar="HOST[:PORT]",
            help=f"where clients reach {role}, if it serves a model (default: loopback)",
        )
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="how long to wait for a role (default: 30)"
    )


def _init(arguments: argparse.Namespace) -> int:
    from interpkit.secure.net.clients import init_trial

    addresses = given(arguments, *ADDRESSES)
    path = init_trial(arguments.folder, addresses, **given(arguments, "timeout"))
    _show(path)
    print("The keys of all roles and of a client are beside it, so use it only for a trial.")
    return 0


def _keygen(arguments: argparse.Namespace) -> int:
    from interpkit.secure.net.certificates import generate_key, key_files

    certificate = generate_key(arguments.folder, arguments.role, **given(arguments, "days"))
    key, published = key_files(arguments.folder, arguments.role)
    print(f"Wrote {key}, to keep, and {published}, to publish.")
    print(f"SHA-256 {certificate.fingerprint}")
    return 0


def _write(arguments: argparse.Namespace) -> int:
    from interpkit.secure.net.cluster import FILE_NAME, write_cluster

    path = write_cluster(
        arguments.folder / FILE_NAME,
        given(arguments, *ROLES, suffix="_certificate"),
        given(arguments, *ADDRESSES),
        **given(arguments, "timeout"),
    )
    _show(path)
    return 0


def _show(path: Path) -> None:
    from interpkit.secure.net import Cluster

    print(f"Wrote {path}")
    for role, member in Cluster.load(path).members.items():
        print(f"  {role:<6}  {member.address}  SHA-256 {member.certificate.fingerprint}")


def _dealer(arguments: argparse.Namespace) -> int:
    from interpkit.secure.net import Cluster
    from interpkit.secure.runtime.dealer import serve_dealer

    cluster = Cluster.load(arguments.cluster)
    options = given(arguments, "threads")
    return until_stopped("the dealer", lambda: serve_dealer(cluster, arguments.key, **options))
