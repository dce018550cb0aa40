"""The three commands of a node's run, as JSON text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .catalogs import resources_and_edges
from .facts import fact_values
from .fleet import PRODUCER, Json, Node, Shape, configuration_version, iso
from .packages import package_inventory
from .reports import report_members
from .template import compact


def envelope(node: Node, now: float) -> Json:
    return {"certname": node.certname, "environment": node.environment,
            "producer": PRODUCER, "producer_timestamp": iso(now)}


def run_ids(node: Node, run: int) -> Json:
    return {"transaction_uuid": node.uuid("transaction", run),
            "catalog_uuid": node.uuid("catalog", run), "code_id": None, "job_id": None}


def facts(node: Node, shape: Shape, run: int, now: float) -> str:
    extra = node.rng("extra facts").randbytes(18 * shape.extra_facts).hex(" ", 18).split()
    values = fact_values(node, run) | {f"extra_{number}": value for number, value in enumerate(extra)}
    inventory = {"package_inventory": package_inventory(node, shape.packages)} if shape.packages else {}
    return compact({**envelope(node, now), "values": values, **inventory})


def catalog(node: Node, shape: Shape, run: int, now: float) -> str:
    version = configuration_version(node.environment, shape.code_changes(run))
    head = compact({**envelope(node, now), **run_ids(node, run), "version": version})
    return f"{head[:-1]},{resources_and_edges(node, shape, run)}}}"


def report(node: Node, shape: Shape, run: int, now: float) -> str:
    head = compact({**envelope(node, now), **run_ids(node, run)})
    return f"{head[:-1]},{report_members(node, shape, run, now)}}}"


@dataclass(frozen=True)
class Kind:
    command: str
    version: int
    entity: str  # where the query API shows it
    body: Callable[[Node, Shape, int, float], str]


KINDS = {
    "facts": Kind("replace_facts", 5, "factsets", facts),
    "catalog": Kind("replace_catalog", 9, "catalogs", catalog),
    "report": Kind("store_report", 8, "reports", report),
}
