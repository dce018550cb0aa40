"""The fleet: fleet-load's, with a few odd nodes added."""

import json
import time
import uuid
from dataclasses import replace
from typing import Any

from fleet_load.commands import KINDS
from fleet_load.fleet import OUTCOME_WEIGHTS, RUN_INTERVAL_S, Shape, iso, make_node

from .servers import PUPPETDB, Server, until

# Far more eventful than a real fleet, so that every kind of report is there.
OUTCOME_WEIGHTS.update(unchanged=4, changed=3, failed=2, noop=1)

RUNS = 4
SHAPE = Shape(scale=0.3, change_every=2, packages=30)
# The questions name these roles. Each node with an even index tags its resources with its name.
ROLES = ("web", "app", "db", "cache", "worker", "lb", "api")
NODES = [replace(make_node(1, index), role=ROLES[index % len(ROLES)]) for index in range(40)]
NAMES = [str(node.certname) for node in NODES]
DEACTIVATED = NAMES[-1]
FACTS_ONLY = "facts-only.example.com"
BEGAN = time.time() - RUNS * RUN_INTERVAL_S
ODD_FACTS = {
    "größe": 'naïve ☃ "quoted" \\ back',
    "dotted.name": {"eth0.100": {"mtu": 1500}},
    "empty": {"list": [], "map": {}, "text": ""},
    "mixed": [1, "two", 3.5, True, None, ["nested"], {"deep": {"er": 0}}],
    "nothing": None,
    "processorcount": "many",
}


def command(servers: list[Server], name: str, version: int, payload: dict[str, Any]) -> None:
    address = {"command": name, "version": version, "certname": payload["certname"]}
    for server in servers:
        response = server.request("POST", "/pdb/cmd/v1", params=address, json=payload)
        assert response.ok, response.text


def send_run(servers: list[Server], node: Any, run: int, at: float) -> None:
    for kind in KINDS.values():
        payload = json.loads(kind.body(node, SHAPE, run, at))
        if kind.entity == "factsets" and node.index == 1:
            payload["values"] |= ODD_FACTS
        if kind.entity == "reports" and node.index % 9 == 2:
            payload["cached_catalog_status"] = "on_failure"
        command(servers, kind.command, kind.version, payload)


def send(servers: list[Server]) -> None:
    def count(entity: str, condition: list[Any]) -> int:
        query = ["extract", [["function", "count"]], condition]
        return int(PUPPETDB.request("POST", f"/pdb/query/v4/{entity}", json={"query": query}).json()[0]["count"])

    for run in range(RUNS):
        began = BEGAN + run * RUN_INTERVAL_S
        for node in NODES:
            send_run(servers, node, run, began + node.index)
        # PuppetDB works through a queue.
        for kind in KINDS.values():
            this_run = [">=", "producer_timestamp", iso(began)]
            until(f"PuppetDB has run {run}", lambda: count(kind.entity, this_run) == len(NODES))

    now = iso(time.time())
    facts = {"certname": FACTS_ONLY, "environment": "production", "producer": None, "values": {"kernel": "Linux"}}
    command(servers, "replace_facts", 5, facts | {"producer_timestamp": now})
    first = {"certname": NAMES[0], "producer_timestamp": now}
    inputs = {"catalog_uuid": str(uuid.UUID(int=1)), "inputs": [["hiera", "motd::text"], ["hiera", "ntp::servers"]]}
    command(servers, "replace_catalog_inputs", 1, first | inputs)
    command(servers, "configure_expiration", 1, first | {"expire": {"facts": False}})
    command(servers, "deactivate_node", 3, {"certname": DEACTIVATED, "producer_timestamp": iso(time.time())})
    until("PuppetDB has the facts", lambda: count("nodes", ["=", "certname", FACTS_ONLY]) == 1)
    until("PuppetDB has the deactivation", lambda: count("nodes", ["=", "certname", DEACTIVATED]) == 0)


def send_later_run(server: Server) -> str:
    send_run([server], NODES[0], RUNS, time.time())
    return NAMES[0]
