"""Latencies, and what the server has used."""

from __future__ import annotations

import argparse
import json
import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .client import Client, Request, RequestFailed
from .fleet import (
    Json,
)

LEAST_REPEATS = 3


def percentiles_ms(seconds: Sequence[float]) -> Json:
    ordered = sorted(seconds)
    ranks = {"p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1.0} if ordered else {}
    return {name: round(ordered[math.ceil(rank * len(ordered)) - 1] * 1000, 2)
            for name, rank in ranks.items()}


def outcome_of(requests: Sequence[Request]) -> Json:
    latencies = [r.latency for r in requests if r.latency is not None]
    return {"acknowledged": len(latencies), "accept_ms": percentiles_ms(latencies),
            "errors": dict(Counter(r.error for r in requests if r.error).most_common(5))}


def read_proc(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def stat_fields(pid: int) -> list[str]:
    """The fields of /proc/PID/stat after the name: state, parent, and so on."""
    return read_proc(pid, "stat").rpartition(")")[2].split()


def process_tree(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if fields := stat_fields(pid):
            children.setdefault(int(fields[1]), []).append(pid)
    tree = [root]
    for pid in tree:
        tree.extend(children.get(pid, []))
    return tree


def proc_total(tree: Sequence[int], name: str, key: str) -> int:
    return sum(int(line.split()[1]) for pid in tree
               for line in read_proc(pid, name).splitlines() if line.startswith(key))


@dataclass(frozen=True)
class Usage:
    """What a process and its descendants, living or reaped, have used so far."""

    cpu_s: float
    written: int
    pss: int
    peak_rss: int

    @staticmethod
    def of(root: int) -> Usage:
        tree = process_tree(root)
        ticks = sum(int(n) for pid in tree for n in stat_fields(pid)[11:15])
        return Usage(ticks / os.sysconf("SC_CLK_TCK"), proc_total(tree, "io", "write_bytes:"),
                     proc_total(tree, "smaps_rollup", "Pss:") * 1024, proc_total(tree, "status", "VmHWM:") * 1024)


def stored_bytes(directories: Sequence[Path]) -> int:
    total = 0
    for directory in directories:
        for path in directory.rglob("*"):
            try:
                total += path.lstat().st_blocks * 512
            except FileNotFoundError:
                pass
    return total


class Meter:
    """Server cost between its creation and a call of per()."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.pids: dict[str, int] = dict(args.pid)
        self.data: list[Path] = args.data
        self.stored = stored_bytes(self.data)
        self.before = {name: Usage.of(pid) for name, pid in self.pids.items()}
        self.client_cpu = time.process_time()

    def per(self, operations: int) -> Json:
        result: Json = {"client_cpu_s": round(time.process_time() - self.client_cpu, 2),
                        "load_average": round(os.getloadavg()[0], 2)}
        servers: dict[str, Json] = {}
        for name, pid in self.pids.items():
            before, after = self.before[name], Usage.of(pid)
            if after.pss:  # otherwise it has exited, and its counters are gone
                servers[name] = {"cpu_s": round(after.cpu_s - before.cpu_s, 2),
                                 "pss_mib": round(after.pss / 2**20),
                                 "peak_rss_mib": round(after.peak_rss / 2**20),
                                 "written_bytes_each": (after.written - before.written) // operations}
        if servers:
            cpu_s = sum(server["cpu_s"] for server in servers.values())
            result |= {"server_cpu_ms_each": round(cpu_s * 1000 / operations, 2), "servers": servers}
        if self.data:
            result["stored_bytes"] = stored_bytes(self.data)
            result["stored_bytes_each"] = (result["stored_bytes"] - self.stored) // operations
        return result


def count_rows(body: bytes) -> Json:
    """The rows of a JSON array, or the resources of a catalog."""
    if body.startswith(b"["):
        return {"rows": len(json.loads(body))}
    if body.startswith(b"{") and "resources" in (catalog := json.loads(body)):
        return {"rows": len(catalog["resources"]["data"])}
    return {}


def time_get(args: argparse.Namespace, name: str, path: str, keeps_alive: bool = True) -> Json:
    """One first request, reported by itself, then --repeat more, one at a time. A slow one is repeated less."""
    client = Client(args, keeps_alive)
    headers = {"Accept": "application/json, */*"}
    times: list[float] = []
    handshakes: list[float] = []
    try:
        began = time.monotonic()
        body = client.call("GET", path, headers=headers)
        first = time.monotonic() - began
        meter = Meter(args)
        while len(times) < args.repeat and (len(times) < LEAST_REPEATS or sum(times) < args.patience):
            time.sleep(args.pause)
            began = time.monotonic()
            client.drain("GET", path, headers=headers)
            times.append(time.monotonic() - began)
            handshakes.append(client.connect_s)
        cost = meter.per(len(times))
    except RequestFailed as error:
        return {"name": name, "errors": {str(error): 1}}
    finally:
        client.close()
    connecting = {} if keeps_alive else {"of_which_handshake_ms": percentiles_ms(handshakes)["p50"]}
    return {"name": name, **count_rows(body), "bytes": len(body), "first_ms": round(first * 1000, 2),
            "repeats": len(times), "ms": percentiles_ms(times), **connecting, **cost}
