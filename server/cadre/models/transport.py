"""HTTP to one endpoint, shared by every agent that uses it. Slow to import."""

import asyncio
import ipaddress
import json
import time
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial

import aiohttp
import anyio
from msgspec.structs import replace

from cadre.models import failures
from cadre.models.failures import Failure
from cadre.models.routes import Server

CONNECT_SECONDS = 6
IDLE_SECONDS = 600
"""A model can be silent for over five minutes while it reasons, or writes a long call."""
LONGEST_PAUSE = 300
MOST_BYTES = 128 * 2**20
MOST_ERROR_BYTES = 2**16


class Transport:
    def __init__(self, server: Server) -> None:
        """May block, since some systems keep their proxy settings outside the environment."""
        self.server = server
        self.paused_until = 0.0
        """Set by `Retry-After`, on the monotonic clock."""
        self._proxy = _proxy(server)
        self._idle = server.endpoint.idle_timeout or IDLE_SECONDS
        self._session: aiohttp.ClientSession | None = None
        self._has_answered = False

    async def request(self, path: str, body: list[bytes] | None) -> "Stream":
        """Returns once the server has accepted. All that goes wrong is raised as a `Failure`."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS + self._idle):  # It may never read the body.
                response = await self._send(path, body)
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            raise self._unanswered(error) from None

        self._has_answered = True
        if 200 <= response.status < 300:
            return Stream(response)
        raise await self._refused(response)

    async def model_names(self) -> list[str]:
        path = "models?limit=1000" if self.server.api == "messages" else "models"
        with await self.request(path, None) as stream:
            body = await stream.read_all(MOST_BYTES)
        try:
            listing = json.loads(body)
            models = listing["data"] if isinstance(listing, dict) else listing
            return sorted(model["id"].removeprefix("models/") for model in models or ())
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Failure(failures.STRANGE, "it has no list of models") from None

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, path: str, body: list[bytes] | None) -> aiohttp.ClientResponse:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_headers(self.server),
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=self._idle),
        )
        base = self.server.url
        path, _, query = path.partition("?")
        url = base._replace(path=f"{base.path}/{path}", query=base.query or query).geturl()
        # A redirect would carry the key and the user's code to an address that nobody chose.
        send = partial(self._session.request, url=url, allow_redirects=False)
        if body is None:
            return await send("GET")
        if len(body) == 1:
            return await send("POST", data=body[0])
        length = {"content-length": str(sum(map(len, body)))}
        return await send("POST", data=_one_by_one(body), headers=length)

    def _unanswered(self, error: Exception) -> Failure:
        """The library's own messages can hold the address of a proxy, with its password."""
        match error:
            case aiohttp.ClientSSLError():
                return Failure(failures.UNTRUSTED, str(error.__cause__))
            case aiohttp.ClientHttpProxyError():
                return Failure(failures.UNREACHABLE, f"the proxy answered {error.status}")
            case aiohttp.ClientProxyConnectionError():
                return Failure(failures.UNREACHABLE, "the proxy cannot be reached")
            case aiohttp.ConnectionTimeoutError() | aiohttp.ClientConnectorDNSError():
                detail = "timed out" if isinstance(error, TimeoutError) else "unknown host"
                return Failure(failures.OFFLINE if self._has_answered else failures.SILENT, detail)
            case TimeoutError():
                return Failure(failures.STALLED)
            case aiohttp.ClientResponseError() | ValueError():
                return Failure(failures.STRANGE, "its address or its answer is not HTTP")
            case aiohttp.ClientConnectorError():
                return Failure(failures.UNREACHABLE, "no connection could be made")
            case _:
                return Failure(failures.UNREACHABLE, "it closed the connection")

    async def _refused(self, response: aiohttp.ClientResponse) -> Failure:
        body = b""
        with Stream(response) as stream, suppress(Failure), anyio.move_on_after(CONNECT_SECONDS):
            body = await stream.read_all(MOST_ERROR_BYTES)
        failure = failures.refused(response.status, body.decode(errors="replace"))

        pause = _retry_after(response.headers) if failure.cause.waits else 0
        if pause > LONGEST_PAUSE:
            detail = f"it asks for a wait of {pause:,.0f} seconds; {failure.detail}"
            return Failure(replace(failure.cause, waits=()), detail)
        if pause > 0:
            self.paused_until = max(self.paused_until, time.monotonic() + pause)
        return failure


class Stream:
    """Leaving it hangs up, unless all was read."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response, self._content = response, response.content

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self._response.release()

    async def read(self) -> bytes:
        """Whatever has arrived. Empty at the end."""
        try:
            chunk = await self._content.readany()
        except TimeoutError:
            raise Failure(failures.STALLED) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise Failure(failures.CUT) from None
        if self._content.total_bytes > MOST_BYTES:
            raise Failure(failures.TOO_LONG, f"over {MOST_BYTES:,} bytes")
        return chunk

    async def read_all(self, most: int) -> bytes:
        body = bytearray()
        while len(body) < most and (chunk := await self.read()):
            body += chunk
        return bytes(body)

    async def drain(self) -> None:
        """A connection can be used again only if its response was read to the end."""
        if not self._content.is_eof():
            with suppress(Failure), anyio.move_on_after(0.05):
                await self.read_all(MOST_ERROR_BYTES)


async def _one_by_one(blocks: list[bytes]) -> AsyncIterator[bytes]:
    for block in blocks:
        yield block


def _headers(server: Server) -> dict[str, str]:
    headers = {
        "content-type": "application/json",
        "accept-encoding": "identity",  # Compression would hold back the stream.
        "user-agent": "cadre",
    }
    if server.api == "messages":
        headers["anthropic-version"] = "2023-06-01"
        key = {"x-api-key": server.key}
    else:
        key = {"authorization": f"Bearer {server.key}"}
    return headers | key if server.key else headers


def _proxy(server: Server) -> str | None:
    try:
        address = ipaddress.ip_address(server.host)
        local = address.is_loopback or address.is_unspecified
    except ValueError:
        local = server.host.rpartition(".")[2] == "localhost"
    if local or urllib.request.proxy_bypass(server.url.netloc):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(server.url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
