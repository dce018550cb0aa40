"""More runs than `ingest` can make up: a few nodes are generated, and the rest are copies under other names."""

from __future__ import annotations

import argparse
import gzip
import json
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from itertools import product
from urllib.parse import urlencode

from .client import Client, RequestFailed
from .commands import KINDS
from .fleet import (
    OUTCOME_WEIGHTS,
    RUN_INTERVAL_S,
    Json,
    Node,
    make_node,
)
from .measuring import (
    Meter,
    percentiles_ms,
)


def flood(args: argparse.Namespace) -> Iterator[Json]:
    OUTCOME_WEIGHTS.update(unchanged=90 - args.failing * 9 // 10, changed=10 - args.failing // 10,
                           failed=args.failing, noop=0)
    originals = [make_node(args.seed, index) for index in range(min(args.originals, args.nodes))]
    kinds = [kind for name, kind in KINDS.items() if name in args.send]

    @lru_cache(maxsize=2 * len(originals))
    def bodies(original: Node, run: int) -> list[bytes]:
        now = time.time() if args.epoch is None else args.epoch + run * RUN_INTERVAL_S
        payloads = [kind.payload(original, run, now) for kind in kinds]
        for values in (payload["values"] for payload in payloads if "values" in payload):
            values |= {f"extra_{number}": original.uuid(number) for number in range(args.extra_facts)}
        return [json.dumps(payload, separators=(",", ":")).encode() for payload in payloads]

    def send(client: Client, run: int, index: int) -> None:
        original = originals[index % len(originals)]
        node = replace(original, index=index)
        for kind, body in zip(kinds, bodies(original, run)):
            body = body.replace(original.hostname.encode(), node.hostname.encode())
            address = urlencode({"command": kind.command, "version": kind.version, "certname": node.certname})
            client.call("POST", f"/pdb/cmd/v1?{address}", gzip.compress(body, 1) if args.gzip else body,
                        {"Content-Encoding": "gzip" if args.gzip else "identity"})

    pending = enumerate(product(range(args.first_run, args.first_run + args.runs),
                                range(args.first_node, args.first_node + args.nodes)))
    latencies: list[float] = []
    errors: list[str] = []
    stop, meter, began = threading.Event(), Meter(args), time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    def work() -> None:
        with closing(Client(args)) as client:
            for number, (run, index) in pending:
                if stop.wait(began + number / args.rate - time.monotonic()):
                    return
                sent_at = time.monotonic()
                try:
                    send(client, run, index)
                    latencies.append(time.monotonic() - sent_at)
                except RequestFailed as error:
                    errors.append(str(error))

    with ThreadPoolExecutor(args.connections) as pool:
        for worker in [pool.submit(work) for _ in range(args.connections)]:
            worker.result()
    shed = [error for error in errors if error.startswith("HTTP 503")]
    yield {"name": "flood", "runs": len(latencies), "per_s": round(len(latencies) / (time.monotonic() - began), 1),
           "ms": percentiles_ms(latencies), "shed": len(shed), "errors": dict(Counter(errors) - Counter(shed)),
           **meter.per(max(1, len(latencies)))}
