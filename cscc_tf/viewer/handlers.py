"""What every request passes through: the checks of host, origin and token, and errors as plain words."""

from __future__ import annotations

import asyncio
import json
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from tornado.web import Finish, HTTPError, RequestHandler, StaticFileHandler

from cohorts.errors import InputError
from cscc_tf.viewer.locating import NotFound
from cscc_tf.viewer.readers import Reader, ReaderStudy
from cscc_tf.viewer.review import Conflict
from cscc_tf.viewer.workspace import Workspace

if TYPE_CHECKING:
    from cscc_tf.viewer.corrections import Corrections

Value = TypeVar("Value")

# Any port: a tunnel may have another at its far end.
HOSTS = ("127.0.0.1", "localhost", "[::1]")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
REFUSED = "This address is not valid, or is from an earlier start. Open the one that `cscc view` printed."
FOR_THE_ORGANISER = "This cannot be shown. Tell the organiser of the study."


class Site:
    """What the handlers share. Each token opens the whole viewer, or one reader's cases and nothing else."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.study = workspace, ReaderStudy(workspace)
        # Slow work has threads of its own, so that pixels never wait for it.
        self.pools = {
            name: ThreadPoolExecutor(n) for name, n in {"pixels": 4, "data": 4, "tissue": 1}.items()
        }
        self._tokens: dict[str, Reader | None] = {}
        self._corrections: Corrections | None = None
        self._lock = threading.Lock()

    def admit(self, reader: Reader | None) -> str:
        """A new token for this reader or, without one, for the whole viewer."""
        self._tokens[token := secrets.token_hex(24)] = reader
        return token

    def holder(self, token: str) -> Reader | None:
        for known, reader in list(self._tokens.items()):
            if secrets.compare_digest(known.encode(), token.encode()):
                return reader
        raise HTTPError(403)

    @property
    def corrections(self) -> Corrections:
        from cscc_tf.viewer.corrections import Corrections

        with self._lock:
            self._corrections = self._corrections or Corrections(self.workspace)
        return self._corrections

    def close(self) -> None:
        for pool in self.pools.values():
            pool.shutdown(cancel_futures=True)
        if self._corrections:
            self._corrections.close()


class Guarded(RequestHandler):
    """Answers only on a loopback name, to its own pages, under a token."""

    open_to_readers: ClassVar = False
    reader: Reader | None = None
    _abandoned = False

    @property
    def site(self) -> Site:
        return self.settings["site"]

    @property
    def workspace(self) -> Workspace:
        return self.site.workspace

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        request = self.request
        origins = (None, f"http://{request.host}", f"https://{request.host}")
        if request.host_name not in HOSTS or request.headers.get("Origin") not in origins:
            raise HTTPError(403)
        self.reader = self.site.holder(f"{request.path}/".split("/")[1])
        if self.reader and not self.open_to_readers:
            raise HTTPError(403)

    def on_connection_close(self) -> None:
        self._abandoned = True

    async def work(self, function: Callable[[], Value], pool: str = "data") -> Value:
        """Run `function` in a thread, unless the browser has moved on by the time its turn comes."""

        def unless_abandoned() -> Value:
            if self._abandoned and self.request.method == "GET":
                raise Finish
            return function()

        try:
            return await asyncio.get_running_loop().run_in_executor(self.site.pools[pool], unless_abandoned)
        except Conflict as error:
            self._refuse(409, str(error))
        except InputError as error:
            # A slide's path or id may give its outcome away.
            hidden = self.reader and self.request.method == "GET"
            missing = error.what if isinstance(error, NotFound) and not hidden else None
            self._refuse(400, FOR_THE_ORGANISER if hidden else str(error), missing)
        except OSError as error:
            cause = error.strerror if self.reader else error
            self._refuse(500, f"A file could not be read or saved: {cause}. Check its folder, or use --out.")
        raise Finish

    async def reply(self, function: Callable[[], Any], pool: str = "data") -> None:
        content = await self.work(
            lambda: json.dumps(function(), allow_nan=False, separators=(",", ":")), pool
        )
        self.set_header("Content-Type", "application/json")
        self.write(content)

    def body(self, **kinds: type | tuple[type, ...]) -> dict[str, Any]:
        """The request's JSON object, in which each of these fields has its kind."""
        try:
            content = json.loads(self.request.body)
        except (ValueError, RecursionError):
            raise HTTPError(400) from None
        if not isinstance(content, dict) or not all(isinstance(content.get(k), v) for k, v in kinds.items()):
            raise HTTPError(400)
        return content

    def _refuse(self, status: int, message: str, missing: str | None = None) -> None:
        self.set_status(status)
        self.write({"error": message, "missing": missing})

    def write_error(self, status_code: int, **_: Any) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(REFUSED if status_code == 403 else f"{status_code}: {self._reason}.")

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        """Unlike Tornado's own, this leaves out the address, which holds the token."""
        if not isinstance(error, HTTPError):
            logging.getLogger(__name__).error("A request failed.", exc_info=(kind, error, traceback))


class Unknown(Guarded):
    open_to_readers = True

    def prepare(self) -> None:
        super().prepare()
        raise HTTPError(404)


class Asset(Guarded, StaticFileHandler):
    """The page's own code, and Leaflet's. It holds no data."""

    open_to_readers = True

    def get_content_type(self) -> str:
        # Windows' registry may call JavaScript plain text, which browsers refuse to run.
        return "text/javascript" if str(self.absolute_path).endswith(".js") else super().get_content_type()
