"""The modes that measure a console, a Puppet CA, or a server that is left alone."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator

from .client import Request, send_all
from .fleet import Json, make_node, sample_node
from .measuring import Meter, outcome_of, time_get


def usage(args: argparse.Namespace) -> Iterator[Json]:
    meter = Meter(args)
    time.sleep(args.seconds)
    yield {"name": "usage", "seconds": args.seconds, **meter.per(1)}


def pages(args: argparse.Namespace) -> Iterator[Json]:
    certname = sample_node(args.seed).certname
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
