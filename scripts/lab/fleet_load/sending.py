"""Sends runs as the terminus does: each request with gzip, on a new connection."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import threading
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import fields
from itertools import product
from urllib.parse import urlencode

from .catalogs import modules_of
from .client import Client, RequestFailed, collector_path, query_path
from .commands import KINDS
from .fleet import RUN_INTERVAL_S, Json, Node, Shape, iso, make_node
from .measuring import Meter, percentiles_ms

# The requests of a run, in their order. Only a run that names it has `own-collector`.
STEPS = ("facts", "collector", "own-collector", "catalog", "report")
USUAL_STEPS = ["facts", "collector", "catalog", "report"]
# The entity and field that show when each command was received.
RECEIPTS = {"report": ("reports", "receive_time"), "catalog": ("nodes", "catalog_timestamp"),
            "facts": ("nodes", "facts_timestamp")}
TERMINUS_HEADERS = {"Accept": "application/json", "Accept-Encoding": "gzip, deflate"}
PROGRESS_INTERVAL_S = 30
GZIP_WINDOW_BITS = 31


class Sender:
    """Sends some runs of every node, and keeps what each request took."""

    def __init__(self, args: argparse.Namespace, runs: range) -> None:
        self.args = args
        self.shape = Shape(**{field.name: getattr(args, field.name) for field in fields(Shape)})
        self.steps = [step for step in STEPS if step in args.send]
        self.stop = threading.Event()
        self.latencies: dict[str, list[float]] = defaultdict(list)
        self.sizes: dict[str, list[int]] = defaultdict(list)
        self.errors: list[str] = []
        self.finished: list[int] = []
        nodes = [make_node(args.seed, args.first_node + number) for number in range(args.nodes)]
        self.pending = enumerate(product(runs, nodes))
        if {"catalog", "report"} & set(self.steps):
            # Compiling a module holds up every thread, so it is done before anything is timed.
            for node in {node.role: node for node in nodes}.values():
                modules_of(node, self.shape, runs.start)

    def send_all(self) -> float:
        """Returns how many seconds it took."""
        began = time.monotonic()
        with ThreadPoolExecutor(self.args.connections) as pool:
            workers = [pool.submit(self.work, began) for _ in range(self.args.connections)]
            while wait(workers, PROGRESS_INTERVAL_S).not_done:
                print(f"fleet-load: {len(self.finished)} runs sent, {len(self.errors)} errors", file=sys.stderr)
            for worker in workers:
                worker.result()
        return time.monotonic() - began

    def work(self, began: float) -> None:
        with closing(Client(self.args, self.args.keep_alive)) as client:
            for number, (run, node) in self.pending:
                if self.stop.wait(began + number / self.args.rate - time.monotonic()):
                    return
                for step in self.steps:
                    self.send(client, step, node, run)
                self.finished.append(number)

    def send(self, client: Client, step: str, node: Node, run: int) -> None:
        body, size, headers = None, 0, TERMINUS_HEADERS
        if step == "collector":
            path = collector_path(node.certname, "Sshkey")
        elif step == "own-collector":
            path = collector_path(node.certname, "File", ["=", "tag", node.certname])
        else:
            kind, epoch = KINDS[step], self.args.epoch
            now = time.time() if epoch is None else epoch + run * RUN_INTERVAL_S - node.phase
            text = kind.body(node, self.shape, run, now).encode()
            body, size = gzip(text), len(text)
            path = "/pdb/cmd/v1?" + urlencode({"version": kind.version, "certname": node.certname,
                                               "command": kind.command, "producer-timestamp": iso(now)})
            headers = headers | {"Content-Type": "application/json; charset=utf-8", "Content-Encoding": "gzip",
                                 "X-Uncompressed-Length": str(size)}
        began = time.monotonic()
        try:
            answer_size = client.drain("POST" if body else "GET", path, body, headers)
        except RequestFailed as error:
            self.errors.append(f"{error} ({step})")
            return
        self.latencies[step].append(time.monotonic() - began)
        self.sizes[step].append(size or answer_size)

    def outcome(self) -> Json:
        return {"ms": {step: percentiles_ms(times) for step, times in self.latencies.items()},
                "mean_bytes": {step: sum(sizes) // len(sizes) for step, sizes in self.sizes.items()},
                "errors": dict(Counter(self.errors).most_common(5))}


def gzip(text: bytes) -> bytes:
    compressor = zlib.compressobj(1, wbits=GZIP_WINDOW_BITS)
    return compressor.compress(text) + compressor.flush()


def await_queryable(args: argparse.Namespace, expected: dict[str, int], since: float) -> dict[str, int]:
    """Polls until the server shows as many commands of each kind as it has acknowledged.

    Returns how many are still missing at --timeout. Polling costs the server something, so it
    asks only for counts, and pauses for 1% of the time elapsed so far.
    """
    missing = {}
    reported_at = time.time()
    with closing(Client(args)) as client:
        for step, wanted in expected.items():
            entity, field = RECEIPTS[step]
            path = query_path(entity, ["extract", [["function", "count"]], [">=", field, iso(since)]])
            while (absent := wanted - json.loads(client.call("GET", path))[0]["count"]) > 0:
                if time.time() > since + args.timeout:
                    missing[step] = absent
                    break
                if time.time() > reported_at + PROGRESS_INTERVAL_S:
                    reported_at = time.time()
                    print(f"fleet-load: the server has {absent} of {step} still to store", file=sys.stderr)
                time.sleep(min(5, max(0.05, (time.time() - since) / 100)))
    return missing


def ingest(args: argparse.Namespace) -> Iterator[Json]:
    """Each run is drained before the next, since PuppetDB drops queued commands it can supersede."""
    for run in range(args.first_run, args.first_run + args.runs):
        sender = Sender(args, range(run, run + 1))
        print(f"fleet-load: sending run {run}", file=sys.stderr)
        meter, began = Meter(args), time.time()
        accepted = sender.send_all()
        expected = {step: len(sender.latencies[step]) for step in RECEIPTS if step in sender.latencies}
        missing = await_queryable(args, expected, began)
        yield {"run": run, "nodes": args.nodes, "accepted_s": round(accepted, 2),
               "queryable_s": round(time.time() - began, 2), **sender.outcome(), "missing": missing,
               **meter.per(args.nodes)}


def flood(args: argparse.Namespace) -> Iterator[Json]:
    sender = Sender(args, range(args.first_run, args.first_run + args.runs))
    signal.signal(signal.SIGTERM, lambda *_: sender.stop.set())
    meter = Meter(args)
    seconds = sender.send_all()
    runs = len(sender.finished)
    yield {"name": "flood", "runs": runs, "per_s": round(runs / seconds, 1), **sender.outcome(),
           **meter.per(max(1, runs))}
