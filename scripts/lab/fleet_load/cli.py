"""Load a PuppetDB-compatible server on loopback with a synthetic fleet, and time it.

  ingest  post Puppet runs to /pdb/cmd/v1 and wait until /pdb/query/v4 shows them
  flood   post very many runs, at a rate or flat out, until done or told to end (SIGTERM)
  query   time a fixed set of /pdb/query/v4 queries against an ingested fleet
  costly  ask the costliest queries over and over, and hang up when told to end (SIGTERM)
  usage   print the CPU that the server uses while left alone, and its memory and disk
  streams make events while many event streams are open
  pages   time GET requests for the given paths
  ca      submit and sign certificate requests at /puppet-ca/v1, then time the listing

The fleet has 20 roles, with catalogs of 500 to 5,000 resources, of which a tenth differ on each node. Half the nodes
tag every resource with their name. A run is facts, a collector's query for all sshkeys, a catalog and a full report.

Results are JSON, one object a line. The exit status is 1 if any request failed or any
acknowledged command never became queryable. Payloads depend only on --seed, the node's
index, the run number and the clock (which --epoch pins).
"""

from __future__ import annotations

import argparse
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from .client import loopback_target
from .fleet import (
    Json,
)
from .measuring import (
    stat_fields,
)
from .modes import ca, pages, usage
from .queries import QUERY_NAMES, costly, query
from .sending import STEPS, USUAL_STEPS, flood, ingest
from .streams import streams


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def named_pid(text: str) -> tuple[str, int]:
    name, _, pid = text.rpartition("=")
    if not stat_fields(int(pid)):
        raise argparse.ArgumentTypeError(f"no process {pid}")
    return name or pid, int(pid)


def header(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w-]+):([ -~]*)", text, re.ASCII)
    if not match:
        raise argparse.ArgumentTypeError("must be 'Name: value', in printable ASCII")
    return match[1].title(), match[2].strip()


def sending_flags() -> argparse.ArgumentParser:
    sending = argparse.ArgumentParser(add_help=False)
    add = sending.add_argument
    add("--runs", type=positive, default=1, help="Puppet runs for each node")
    add("--first-run", type=int, default=0, help="number of the first run, to continue a fleet")
    add("--send", nargs="+", choices=STEPS, default=USUAL_STEPS,
        help="the requests of a run; own-collector asks for the files that are tagged with the node's name")
    add("--epoch", type=float, help="Unix time by which run 0 has ended, with runs 30 minutes apart (default: now)")
    add("--rate", type=float, default=math.inf, help="runs a second (default: flat out)")
    add("--scale", type=float, default=1, help="multiplies each catalog's size, down to about 130 resources")
    add("--change-every", type=positive, metavar="RUNS", help="change the code of every catalog this often")
    add("--failing", type=int, choices=range(101), metavar="PERCENT", help="of runs (default: 2)")
    add("--extra-facts", type=int, default=0, help="of about 50 bytes each")
    add("--packages", type=int, default=0, help="in the package inventory that goes with the facts")
    add("--short-reports", action="store_true", help="list only the resources that had events or were skipped")
    add("--noop-events", type=int, default=0, help="make every run a noop with this many events")
    add("--export-to", type=int, default=0, metavar="NODES", help="export a file to each of the first NODES")
    add("--collected-keys", type=int, default=0, metavar="NODES", help="add the sshkeys of the first NODES to catalogs")
    return sending


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("--url", type=loopback_target, required=True, help="the server; loopback only")
    add("--cacert", help="CA certificate that the server's is checked against")
    add("--cert", help="client certificate, for mutual TLS")
    add("--key", help="private key of --cert")
    add("--server-name", help="name to expect in the server's certificate (default: its address)")
    add("--header", type=header, action="append", default=[], metavar="'NAME: VALUE'",
        help="sent with every request, in place of any other of that name; repeatable")
    add("--seed", type=int, default=1)
    add("--timeout", type=positive, default=600, help="seconds allowed for each phase")
    add("--pid", type=named_pid, action="append", default=[], metavar="[NAME=]PID",
        help="a server process to measure, with its children; repeatable")
    add("--data", type=Path, action="append", default=[], metavar="DIR",
        help="a directory whose growth is measured; repeatable")

    writing = argparse.ArgumentParser(add_help=False)
    writing.add_argument("--nodes", type=positive, default=1000)
    writing.add_argument("--first-node", type=int, default=0, help="index of the first node")
    writing.add_argument("--connections", type=positive, default=8)

    reading = argparse.ArgumentParser(add_help=False)
    reading.add_argument("--repeat", type=positive, default=10, help="timed requests for each GET")
    reading.add_argument("--patience", type=float, default=20, help="seconds after which a GET is not repeated")
    reading.add_argument("--pause", type=float, default=0, help="seconds between requests")

    connecting = argparse.ArgumentParser(add_help=False)
    connecting.add_argument("--keep-alive", action="store_true", help="reuse connections, as the terminus does not")

    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(required=True)

    def mode(function: Callable[[argparse.Namespace], Iterator[Json]],
             *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        subparser = modes.add_parser(function.__name__, parents=[common, *parents])
        subparser.set_defaults(mode=function)
        return subparser

    mode(ingest, writing, connecting, sending_flags())
    mode(flood, writing, connecting, sending_flags())
    mode(query, reading, connecting).add_argument("--only", nargs="+", choices=QUERY_NAMES, metavar="QUERY")
    mode(costly).add_argument("--connections", type=positive, default=8)
    mode(usage).add_argument("--seconds", type=float, default=0)
    add = mode(streams).add_argument
    add("--streams", type=positive, default=500)
    add("--events", type=positive, default=200)
    add("--rate", type=float, default=20, help="events a second")
    mode(pages, reading).add_argument("paths", nargs="+", help="{node} stands for one of the nodes")
    mode(ca, writing, reading)
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    failed = False
    for result in args.mode(args):
        # One write keeps the line whole when several of these programs share an output.
        print(json.dumps(result) + "\n", end="", flush=True)
        failed |= bool(result.get("errors") or result.get("missing"))
    return int(failed)
