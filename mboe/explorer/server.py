"""The command `serve`, which starts the explorer: a web page and a JSON API for the data folder."""

import ipaddress
import socket
from collections.abc import Sequence
from typing import Annotated

from mboe.commands import flags
from mboe.explorer import HOST, PORT
from mboe_core.errors import MboeError, needs_extra
from mboe_core.flags import Flag, with_reference
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, warn


def _listening(host: str, port: int) -> socket.socket:
    """Return a socket that listens on an IPv4 or IPv6 address."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise MboeError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host.") from error


def _check_host_name(name: str) -> None:
    """Refuse a URL, a wildcard or a name with a port. An IPv6 address in brackets is allowed."""
    has_port = ":" in name and not name.endswith("]")
    if "/" in name or "*" in name or has_port:
        raise MboeError(f"--allow-host is {name!r}. Give a name alone, such as lab.example.org.")


@with_reference
def serve(
    data: flags.Data = None,
    *,
    host: Annotated[str, Flag("The address to listen on.", "ADDRESS")] = HOST,
    port: Annotated[int, Flag("The port to listen on. 0 takes a free one.")] = PORT,
    allow_hosts: Annotated[
        Sequence[str], Flag("Another name that browsers may use for this machine.", name="allow-host", repeats=True)
    ] = (),
    names: flags.Names = None,
) -> None:
    """Explore the data folder in a browser, or through a JSON API.

    The server runs until it is interrupted. Your own names apply to all its annotation and classification.

    Returns:
        Nothing, once it is interrupted.

    Example:
        >>> mboe.serve("data", port=8080)
    """
    from mboe_dictionaries.own_names.reading import OwnNames

    with needs_extra("serve"):
        import uvicorn

        from mboe.explorer.guards import Connection
        from mboe.explorer.routes import make_app

    folder = DataFolder.at(data)
    host_in_url = f"[{host}]" if ":" in host else host  # a URL has an IPv6 address in brackets
    # A mistake in the names is reported now, and not at the first request.
    OwnNames.read(names)
    allowed = [allow_hosts] if isinstance(allow_hosts, str) else list(allow_hosts)
    for allowed_host in allowed:
        _check_host_name(allowed_host)
    with _listening(host, port) as listener:
        # Port 0 has now become the free port that the system chose.
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            warn("Other machines can reach this address, and the explorer has no login. Name it with --allow-host.")
        # The list is the Host headers that the server answers to.
        app = make_app(folder, ["localhost", "127.0.0.1", "[::1]", host_in_url, *allowed], names)
        inform(f"The explorer of {folder.root} is at http://{host_in_url}:{port}. Ctrl-C stops it.")
        if not folder.stores() and not folder.names("models"):  # no dictionary and no classifier
            inform(str(folder.nothing_built()))  # an error's advice, here shown only as a hint
        # `Connection` closes idle connections when there are too many.
        config = uvicorn.Config(app, http=Connection, log_level="warning", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([listener])
