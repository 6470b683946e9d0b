"""The viewer's server: Tornado on a loopback port, in a thread of its own."""

import asyncio
import threading
from concurrent.futures import Future
from importlib.resources import files
from pathlib import Path
from typing import Self

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application

from cohorts.errors import InputError
from cscc_tf.viewer import case_routes, slide_routes
from cscc_tf.viewer.handlers import Asset, Guarded, Site, Unknown
from cscc_tf.viewer.readers import Reader

LOOPBACK = "127.0.0.1"
STATIC = Path(__file__).with_name("static")
LARGEST_REQUEST = 8 * 2**20


class Page(Guarded):
    open_to_readers = True

    def get(self) -> None:
        if not self.request.path.endswith("/"):
            return self.redirect(f"{self.request.path}/")
        self.write((STATIC / ("reader.html" if self.reader else "viewer.html")).read_bytes())


def _application(site: Site) -> Application:
    token, leaflet = "/[^/]+/", str(files("xstatic.pkg.leaflet") / "data")
    api = case_routes.ROUTES | slide_routes.ROUTES
    return Application(
        [
            (f"{token}?", Page),
            (rf"{token}static/([\w-]+\.(?:js|css|svg))", Asset, {"path": str(STATIC)}),
            (rf"{token}leaflet/(leaflet\.(?:js|css))", Asset, {"path": leaflet}),
            *((f"{token}api/{pattern}", handler) for pattern, handler in api.items()),
        ],
        site=site,
        default_handler_class=Unknown,
        log_function=lambda _: None,
    )


class Viewer:
    """A running viewer. `address` holds its token. It serves until `close`, or the end of a `with` block."""

    def __init__(self, site: Site, port: int, reader: Reader | None = None) -> None:
        try:
            self._sockets = bind_sockets(port, LOOPBACK)
        except OSError as error:
            raise InputError(f"Port {port} cannot be used ({error.strerror}). Name another --port.") from None
        self.address = f"http://{LOOPBACK}:{self._sockets[0].getsockname()[1]}/{site.admit(reader)}/"
        self._site, self._application, self._stop = site, _application(site), Future[None]()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()

    async def _serve(self) -> None:
        server = HTTPServer(self._application, max_body_size=LARGEST_REQUEST)
        server.add_sockets(self._sockets)
        await asyncio.wrap_future(self._stop)
        server.stop()
        await server.close_all_connections()

    def wait(self) -> None:
        """Block until the viewer is closed, or Ctrl-C is pressed."""
        while self._thread.is_alive():
            self._thread.join(0.5)  # On Windows only a timed wait hears Ctrl-C.

    def close(self) -> None:
        if not self._stop.done():
            self._stop.set_result(None)
            self._thread.join()
            self._site.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
