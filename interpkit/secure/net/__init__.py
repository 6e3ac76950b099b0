"""Channels between the roles, in memory and over TLS."""

from interpkit.secure.net.cluster import Cluster, init_cluster, write_cluster
from interpkit.secure.net.faults import PeerLeftError
from interpkit.secure.net.memory import memory_networks
from interpkit.secure.net.network import ROLES, Network
from interpkit.secure.net.sessions import DealerListener, join

__all__ = [
    "ROLES",
    "Cluster",
    "DealerListener",
    "Network",
    "PeerLeftError",
    "init_cluster",
    "join",
    "memory_networks",
    "write_cluster",
]
