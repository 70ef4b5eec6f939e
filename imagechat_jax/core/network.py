"""What the page's server and the study's share."""

import difflib
import ipaddress
import os
import socket
from collections.abc import Collection

from imagechat_jax.errors import UserError


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """Takes the port, so that a busy one is known before the models load. 0 is any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or small writes wait 40 ms.
    return listener


def url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def host_names(listener: socket.socket, *aliases: str) -> tuple[str, ...]:
    """Returns the names that a request may give as its Host. Off loopback, none: any will do."""
    address = listener.getsockname()[0]
    if not ipaddress.ip_address(address).is_loopback:
        return ()
    return ("localhost", "127.0.0.1", "::1", *aliases, address)


def unknown_field(field: str, known: Collection[str]) -> str:
    """Returns the message for a request's field that its route does not take."""
    nearest = difflib.get_close_matches(field[:80].lower(), known, n=1, cutoff=0)
    remedy = f"Nearest: {nearest[0]!r}." if nearest else "This route takes none."
    return f"There is no field {field[:80]!r}. {remedy}"
