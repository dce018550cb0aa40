"""What an event costs the server while many event streams are open."""

from __future__ import annotations

import argparse
import http.client
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

from .client import Client, RequestFailed
from .measuring import Meter

# Each of these makes one event, when they are sent in turn.
CHANGES = ("/api/v1/automation/pause", "/api/v1/automation/resume")
STREAM_PATH = "/api/v1/events?after=latest&type=automation.*"
# How long the streams have for their last event, once it has been made.
DRAIN_S = 10


def open_stream(args: argparse.Namespace) -> tuple[Client, http.client.HTTPResponse]:
    client = Client(args)
    client.request("GET", STREAM_PATH, headers={**client.extra_headers, "Accept": "text/event-stream"})
    response = client.getresponse()
    if response.status != 200:
        raise RequestFailed(f"HTTP {response.status}: {response.read()[:200]!r}")
    return client, response


def count_events(response: http.client.HTTPResponse, wanted: int) -> int:
    count = 0
    with suppress(OSError, http.client.HTTPException):
        while count < wanted and (line := response.readline()):
            count += line.startswith(b"data:")
    return count


def measure(args: argparse.Namespace, open_streams: int) -> dict[str, Any]:
    events = args.events + args.events % len(CHANGES)
    opened = [open_stream(args) for _ in range(open_streams)]
    with ThreadPoolExecutor(max(1, open_streams)) as pool, closing(Client(args)) as writer:
        counts = [pool.submit(count_events, response, events) for _, response in opened]
        try:
            meter, began = Meter(args), time.monotonic()
            for number in range(events):
                time.sleep(max(0, began + number / args.rate - time.monotonic()))
                writer.call("POST", CHANGES[number % len(CHANGES)])
            deadline = time.monotonic() + DRAIN_S
            while time.monotonic() < deadline and not all(count.done() for count in counts):
                time.sleep(0.05)
            cost = meter.per(events)
        finally:
            # Shutting a socket down ends the read of a stream that has missed an event.
            for client, _ in opened:
                with suppress(OSError):
                    client.sock.shutdown(socket.SHUT_RDWR)
    for client, _ in opened:
        client.close()
    missing = events * open_streams - sum(count.result() for count in counts)
    return {"name": "streams", "streams": open_streams, "events": events, "missing": missing, **cost}


def streams(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The cost of an event with no stream open, and then with --streams."""
    yield measure(args, 0)
    yield measure(args, args.streams)
