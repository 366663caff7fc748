"""Starting the explorer."""

import ipaddress
import socket
from collections.abc import Sequence
from typing import Annotated

from mboe.commands import flags
from mboe.explorer import HOST, PORT
from mboe_core.errors import MboeError, needs_extra
from mboe_core.flags import Flag
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import say, warn


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise MboeError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host.") from error


def serve(
    data: flags.Data = None,
    *,
    host: Annotated[str, Flag("The address to listen on.", "ADDRESS")] = HOST,
    port: Annotated[int, Flag("0 takes a free one.")] = PORT,
    allow_hosts: Annotated[
        Sequence[str], Flag("Another name that browsers may use for this machine.", name="allow-host", repeats=True)
    ] = (),
    names: flags.Names = None,
) -> None:
    """Explore the dictionaries, annotators and models in a browser, or through a JSON API.

    It serves until it is interrupted. `names` apply to all annotation and classification.
    """
    from mboe_dictionaries.own_names.reading import OwnNames

    with needs_extra("serve"):
        import uvicorn

        from mboe.explorer.guards import Connection
        from mboe.explorer.routes import make_app

    folder = DataFolder.at(data)
    name = f"[{host}]" if ":" in host else host
    OwnNames.read(names)
    allowed = [allow_hosts] if isinstance(allow_hosts, str) else list(allow_hosts)
    if bad := [given for given in allowed if "/" in given or "*" in given or (":" in given and given[-1] != "]")]:
        raise MboeError(f"--allow-host is {bad[0]!r}. Give a name alone, such as lab.example.org.")
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            warn("Other machines can reach this address, and the explorer has no login. Name it with --allow-host.")
        app = make_app(folder, ["localhost", "127.0.0.1", "[::1]", name, *allowed], names)
        say(f"The explorer of {folder.root} is at http://{name}:{port}. Ctrl-C stops it.")
        if not folder.stores() and not folder.names("models"):
            say(str(folder.nothing_built()))
        config = uvicorn.Config(app, http=Connection, log_level="warning", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([listener])
