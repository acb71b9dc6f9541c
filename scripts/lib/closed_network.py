"""Keeps tests from starting third-party programs on a machine's real network."""

from __future__ import annotations

import socket


def require_closed_network(script: str) -> None:
    """Fails unless loopback is the only network. `script` is the one that arranges that."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError(f"this must have no network but loopback: use scripts/{script}")
