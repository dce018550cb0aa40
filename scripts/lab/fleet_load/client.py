"""Requests to a server on loopback."""

from __future__ import annotations

import argparse
import http.client
import ipaddress
import json
import socket
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlencode, urlsplit


class RequestFailed(Exception):
    """No answer, or an answer other than 2xx."""


@dataclass(frozen=True)
class Target:
    address: str
    port: int
    secure: bool


def loopback_target(url: str) -> Target:
    """Parses --url. No name is ever resolved, so only loopback can be reached."""
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = False
    if not loopback or parts.scheme not in ("http", "https") or parts.path.strip("/"):
        raise argparse.ArgumentTypeError(f"{url} is not http(s)://LOOPBACK_ADDRESS:PORT")
    secure = parts.scheme == "https"
    return Target(host, parts.port or (443 if secure else 80), secure)


@cache
def tls_context(cacert: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=cacert)
    if cert:
        context.load_cert_chain(cert, key)
    return context


class Client(http.client.HTTPConnection):
    """One connection, or a new one for each request. It uses no proxy and follows no redirect."""

    def __init__(self, args: argparse.Namespace, keeps_alive: bool = True) -> None:
        super().__init__(args.url.address, args.url.port, timeout=args.timeout)
        self.keeps_alive = keeps_alive
        self.connect_s = 0.0  # how long the last connection took to make
        self.server_name: str = args.server_name or args.url.address
        # Jetty refuses a Host that is not the name in the handshake.
        self.extra_headers: dict[str, str] = {"Host": f"{self.server_name}:{self.port}", **dict(args.header)}
        self.tls: ssl.SSLContext | None = None
        if args.url.secure:
            self.tls = tls_context(args.cacert, args.cert, args.key)

    def connect(self) -> None:
        began = time.monotonic()
        super().connect()
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.tls:
            self.sock = self.tls.wrap_socket(self.sock, server_hostname=self.server_name)
        self.connect_s = time.monotonic() - began

    def call(self, method: str, path: str, body: bytes | None = None,
             headers: Mapping[str, str] | None = None) -> bytes:
        with self.answer(method, path, body, headers) as response:
            return response.read()

    def drain(self, method: str, path: str, body: bytes | None = None,
              headers: Mapping[str, str] | None = None) -> int:
        """Reads the answer without keeping it, and returns its size."""
        with self.answer(method, path, body, headers) as response:
            size = sum(map(len, iter(lambda: response.read(1 << 18), b"")))
            if response.length:
                raise RequestFailed("the answer was cut off")
            return size

    @contextmanager
    def answer(self, method: str, path: str, body: bytes | None,
               headers: Mapping[str, str] | None) -> Iterator[http.client.HTTPResponse]:
        try:
            self.request(method, path, body, {**(headers or {}), **self.extra_headers})
            response = self.getresponse()
            if response.status // 100 != 2:
                raise RequestFailed(f"HTTP {response.status}: {response.read()[:200]!r}")
            yield response
        except http.client.IncompleteRead as error:
            self.close()
            raise RequestFailed("the answer was cut off") from error
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise RequestFailed(repr(error)) from error
        finally:
            if not self.keeps_alive:
                self.close()


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    headers: dict[str, str]
    latency: float | None = None  # set once the server has acknowledged it
    error: str | None = None


def send_all(args: argparse.Namespace, batches: Sequence[Sequence[Request]]) -> None:
    """Sends each batch in order on one of --connections connections. Nothing is retried."""
    pending = iter(batches)
    deadline = time.monotonic() + args.timeout

    def work() -> None:
        client = Client(args)
        for batch in pending:
            for request in batch:
                began = time.monotonic()
                try:
                    if began > deadline:
                        raise RequestFailed("not sent within --timeout")
                    client.call(request.method, request.path, request.body, request.headers)
                    request.latency = time.monotonic() - began
                except RequestFailed as error:
                    request.error = str(error)
        client.close()

    with ThreadPoolExecutor(args.connections) as pool:
        for worker in [pool.submit(work) for _ in range(args.connections)]:
            worker.result()


def query_path(entity: str, query: object = None, **options: object) -> str:
    parameters = {"query": query, **options}
    encoded = urlencode({k: json.dumps(v) for k, v in parameters.items() if v is not None})
    return f"/pdb/query/v4/{entity}" + (f"?{encoded}" if encoded else "")


def collector_path(certname: str, kind: str, *conditions: object) -> str:
    """What the terminus asks while it compiles a collector for this node."""
    exported_by_others = [["=", "type", kind], ["=", "exported", True], ["not", ["=", "certname", certname]]]
    return query_path("resources", ["and", *exported_by_others, *conditions])
