"""Taking a port for a server."""

import os
import socket

from imagechat_jax.errors import UserError


def listen(host: str = "127.0.0.1", port: int = 0) -> socket.socket:
    """Takes the port, so that a busy one is known before the models load. 0 is any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Give another --port or --host."
        ) from None
