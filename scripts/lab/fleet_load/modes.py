"""The modes that any PuppetDB, console or Puppet CA can be measured by."""

from __future__ import annotations

import argparse
import gzip
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from .client import Client, Request, RequestFailed, query_path, send_all
from .commands import KINDS, Kind
from .fleet import (
    RUN_INTERVAL_S,
    Json,
    Node,
    iso,
    make_node,
)
from .measuring import (
    Meter,
    outcome_of,
    time_get,
)


def command_request(kind: Kind, node: Node, run: int, now: float) -> Request:
    body = json.dumps(kind.payload(node, run, now), separators=(",", ":")).encode()
    parameters = {"command": kind.command, "version": kind.version, "certname": node.certname,
                  "producer-timestamp": iso(now), "checksum": hashlib.sha1(body).hexdigest()}
    headers = {"Accept": "application/json", "Content-Type": "application/json; charset=utf-8",
               "Content-Encoding": "gzip", "X-Uncompressed-Length": str(len(body))}
    return Request("POST", "/pdb/cmd/v1?" + urlencode(parameters),
                   gzip.compress(body, compresslevel=6, mtime=0), headers)


def await_queryable(args: argparse.Namespace, expected: Mapping[str, set[str]], now: float,
                    began: float) -> dict[str, int]:
    """Polls until each entity shows every expected certname with this run's producer timestamp.

    Returns how many are still missing at --timeout. Polling costs the server something, so it
    asks for a count until that is high enough, and pauses for 2% of the time elapsed so far.
    """
    client = Client(args)
    deadline = time.monotonic() + args.timeout

    def rows(entity: str, column: object) -> Any:
        query = ["extract", [column], ["=", "producer_timestamp", iso(now)]]
        return json.loads(client.call("GET", query_path(entity, query)))

    missing = {}
    for entity, certnames in expected.items():
        absent = certnames
        while absent:
            last_try = time.monotonic() > deadline
            try:
                if last_try or rows(entity, ["function", "count"])[0]["count"] >= len(certnames):
                    absent = certnames - {row["certname"] for row in rows(entity, "certname")}
            except RequestFailed as error:  # the server may be restarting
                if last_try:
                    print(f"fleet-load: {entity}: {error}", file=sys.stderr)
            if last_try or not absent:
                break
            time.sleep(max(0.01, (time.monotonic() - began) / 50))
        if absent:
            missing[entity] = len(absent)
    client.close()
    return missing


def ingest(args: argparse.Namespace) -> Iterator[Json]:
    """Each run is drained before the next, since PuppetDB drops queued commands it can supersede."""
    nodes = [make_node(args.seed, args.first_node + n) for n in range(args.nodes)]
    kinds = [kind for name, kind in KINDS.items() if name in args.send]
    for run in range(args.first_run, args.first_run + args.runs):
        now = time.time() if args.epoch is None else args.epoch + run * RUN_INTERVAL_S
        batches = [[command_request(kind, node, run, now) for kind in kinds] for node in nodes]
        by_kind = dict(zip(kinds, zip(*batches)))

        print(f"fleet-load: sending run {run}", file=sys.stderr)
        meter, began = Meter(args), time.monotonic()
        send_all(args, batches)
        accepted = time.monotonic() - began
        expected = {kind.entity: {n.certname for n, r in zip(nodes, requests) if not r.error}
                    for kind, requests in by_kind.items()}
        missing = await_queryable(args, expected, now, began)
        queryable = time.monotonic() - began
        cost = meter.per(len(nodes))

        outcome = outcome_of([request for batch in batches for request in batch])
        complete = not missing and not outcome["errors"]
        yield {
            "run": run,
            "nodes": len(nodes),
            "node_runs_per_s": round(len(nodes) / queryable, 1) if complete else None,
            "accepted_s": round(accepted, 2),
            "queryable_s": round(queryable, 2),
            **outcome,
            "missing": missing,
            **cost,
            "mean_body_bytes": {
                kind.command: {
                    "json": sum(int(r.headers["X-Uncompressed-Length"]) for r in sent) // len(sent),
                    "gzip": sum(len(r.body) for r in sent) // len(sent),
                }
                for kind, sent in by_kind.items()
            },
        }


def query(args: argparse.Namespace) -> Iterator[Json]:
    certname = make_node(args.seed, 0).certname

    def collect(kind: str, *filters: object) -> str:
        return query_path("resources", ["and", ["=", "type", kind], ["=", "exported", True],
                                        ["not", ["=", "certname", certname]], *filters])

    latest = ["=", "latest_report?", True]
    paths = {
        "node_list": query_path("nodes"),
        "one_node_facts": query_path(f"nodes/{certname}/facts"),
        "fact_filter": query_path("inventory", [
            "extract", ["certname"],
            ["and", ["=", "facts.os.family", "RedHat"], ["=", "facts.role", "db"]]]),
        "fact_value_counts": query_path("facts", [
            "extract", [["function", "count"], "value"], ["=", "name", "kernelrelease"],
            ["group_by", "value"]]),
        "collect_all_sshkeys": collect("Sshkey"),
        "collect_by_tag": collect("Haproxy::Balancermember", ["=", "tag", "pool_ams"]),
        "latest_report_statuses": query_path("reports", [
            "extract", ["certname", "status", "end_time"], latest]),
        "newest_100_reports": query_path(
            "reports", order_by=[{"field": "receive_time", "order": "desc"}], limit=100),
        "latest_failed_events": query_path("events", ["and", latest, ["=", "status", "failure"]]),
    }
    for name, path in paths.items():
        yield time_get(args, name, path)


def pages(args: argparse.Namespace) -> Iterator[Json]:
    certname = make_node(args.seed, 0).certname
    for path in args.paths:
        yield time_get(args, path, path.replace("{node}", certname))


def ca(args: argparse.Namespace) -> Iterator[Json]:
    """The requests come from the openssl command, and share one throwaway 4096-bit key."""
    names = [make_node(args.seed, args.first_node + n).certname for n in range(args.nodes)]

    def openssl(*arguments: str) -> bytes:
        return subprocess.run(["openssl", *arguments], check=True, capture_output=True).stdout

    with tempfile.TemporaryDirectory() as scratch:
        key = f"{scratch}/key.pem"
        openssl("genrsa", "-out", key, "4096")
        submit = [Request("PUT", f"/puppet-ca/v1/certificate_request/{name}",
                          openssl("req", "-new", "-key", key, "-subj", f"/CN={name}"),
                          {"Content-Type": "text/plain", "Accept": "text/plain"})
                  for name in names]
    sign = [Request("PUT", f"/puppet-ca/v1/certificate_status/{name}",
                    b'{"desired_state":"signed"}', {"Content-Type": "application/json"})
            for name in names]

    for name, requests in (("submit", submit), ("sign", sign)):
        meter, began = Meter(args), time.monotonic()
        send_all(args, [[request] for request in requests])
        elapsed = time.monotonic() - began
        outcome = outcome_of(requests)
        yield {"name": name, "per_s": round(outcome["acknowledged"] / elapsed, 1), **outcome,
               **meter.per(len(requests))}
    yield time_get(args, "certificate_statuses", "/puppet-ca/v1/certificate_statuses/all")
