"""`widemargin explore`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from widemargin.cli.terminal import say


def explore(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port to serve on; 0 is any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
) -> None:
    """Drag points on a local page, and watch the margin."""
    import webbrowser
    from threading import Thread

    from widemargin.cli.explorer.fits import warm_up
    from widemargin.cli.explorer.server import ExplorerServer

    with suppress(KeyboardInterrupt), ExplorerServer(port) as server:
        say("Loading the solvers. The first time, they are compiled.")
        warm_up()
        print(server.address, flush=True)
        say("Only this computer can reach that page. Press Ctrl-C to stop.")
        if browser:  # A browser that runs in the terminal would not return until it had its page.
            Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.serve_forever()
