"""The three commands of a node's run."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from .catalogs import node_graph
from .facts import fact_values
from .fleet import (
    OUTCOME_WEIGHTS,
    PRODUCER,
    Json,
    Node,
    iso,
    weighted,
)


def envelope(node: Node, now: float) -> Json:
    return {"certname": node.certname, "environment": node.environment,
            "producer": PRODUCER, "producer_timestamp": iso(now)}


def run_ids(node: Node, run: int) -> Json:
    return {"transaction_uuid": node.uuid("transaction", run),
            "catalog_uuid": node.uuid("catalog", run), "code_id": None, "job_id": None}


def facts(node: Node, run: int, now: float) -> Json:
    return {**envelope(node, now), "values": fact_values(node, run)}


def catalog(node: Node, run: int, now: float) -> Json:
    graph = node_graph(node, run)
    return {**envelope(node, now), **run_ids(node, run), "version": str(int(now)),
            "resources": graph.resources, "edges": graph.edges}


def resource_event(resource: Json, status: str, when: str, rng: random.Random) -> Json:
    if status == "failure":
        prop, old, new = "ensure", "absent", "present"
        message = (f"change from 'absent' to 'present' failed: installing {resource['title']} "
                   "returned 1: the package mirror did not answer within 30 seconds")
    else:
        prop = "content"
        old, new = ("{sha256}" + rng.randbytes(32).hex() for _ in range(2))
        message = f"content {'would change' if status == 'noop' else 'changed'} '{old}' to '{new}'"
    return {"status": status, "timestamp": when, "name": f"{prop}_changed", "property": prop,
            "old_value": old, "new_value": new, "message": message,
            "corrective_change": status == "success" and rng.random() < 0.2}


def report(node: Node, run: int, now: float) -> Json:
    """Lists only resources that have events or were skipped, as Puppet Server does by default."""
    rng = node.rng("report", run)
    outcome = weighted(rng, OUTCOME_WEIGHTS)
    duration = rng.uniform(4, 40)
    end = now - node.phase
    when = iso(end - duration / 2)
    managed = node_graph(node, run).resources
    files = [r for r in managed if r["type"] == "File"]

    touched: list[tuple[Json, str]] = []
    if outcome == "failed":
        package = rng.choice([r for r in managed if r["type"] == "Package"])
        needs_it = f"Package[{package['title']}]"
        touched = [(package, "failure")]
        touched += [(r, "skipped") for r in files if r["parameters"].get("require") == needs_it]
    elif outcome != "unchanged":
        status = "noop" if outcome == "noop" else "success"
        touched = [(r, status) for r in rng.sample(files, rng.choice((1, 1, 2, 3, 5, 20)))]

    def log(level: str, message: str, source: str = "Puppet", at: Json | None = None) -> Json:
        return {"level": level, "message": message, "source": source, "time": when,
                "tags": [level, *(at["tags"] if at else [])],
                "file": at["file"] if at else None, "line": at["line"] if at else None}

    logs = [log("info", message) for message in (
        f"Using environment '{node.environment}'", "Retrieving pluginfacts", "Retrieving plugin",
        "Loading facts", f"Caching catalog for {node.certname}",
        f"Applying configuration version '{int(now)}'")]
    resources = []
    for resource, status in touched:
        events = [] if status == "skipped" else [resource_event(resource, status, when, rng)]
        module = resource["file"].split("/")[-3].capitalize()
        path = ["Stage[main]", module, f"{resource['type']}[{resource['title']}]"]
        resources.append({
            "resource_type": resource["type"], "resource_title": resource["title"],
            "file": resource["file"], "line": resource["line"], "containment_path": path,
            "timestamp": when, "skipped": status == "skipped", "events": events,
            "corrective_change": any(event["corrective_change"] for event in events),
        })
        level = {"failure": "err", "skipped": "warning"}.get(status, "notice")
        message = events[0]["message"] if events else "Skipping because of failed dependencies"
        logs.append(log(level, message, "/" + "/".join(path), resource))
    logs.append(log("notice", f"Applied catalog in {duration:.2f} seconds"))

    count = Counter(status for _, status in touched)
    event_total = len(touched) - count["skipped"]
    steps = ("catalog_application config_retrieval convert_catalog fact_generation file package "
             "plugin_sync service transaction_evaluation user").split()
    metrics: dict[str, Json] = {
        "resources": {"total": len(managed), "changed": count["success"], "failed": count["failure"],
                      "skipped": count["skipped"], "out_of_sync": event_total, "restarted": 0,
                      "failed_to_restart": 0, "scheduled": 0,
                      "corrective_change": sum(r["corrective_change"] for r in resources)},
        "events": {"total": event_total, **{s: count[s] for s in ("success", "failure", "noop")}},
        "changes": {"total": count["success"]},
        "time": {"total": duration, **{step: rng.uniform(0, duration / 8) for step in steps}},
    }
    return {
        **envelope(node, now),
        **run_ids(node, run),
        "puppet_version": node.puppet_version,
        "report_format": 12,
        "configuration_version": str(int(now)),
        "start_time": iso(end - duration),
        "end_time": iso(end),
        "status": "unchanged" if outcome == "noop" else outcome,
        "noop": outcome == "noop",
        "noop_pending": outcome == "noop",
        "corrective_change": any(r["corrective_change"] for r in resources),
        "cached_catalog_status": "not_used",
        "resources": resources,
        "logs": logs,
        "metrics": [{"category": category, "name": name, "value": value}
                    for category, group in metrics.items() for name, value in group.items()],
    }


@dataclass(frozen=True)
class Kind:
    command: str
    version: int
    entity: str  # where the query API shows it
    payload: Callable[[Node, int, float], Json]


KINDS = {
    "facts": Kind("replace_facts", 5, "factsets", facts),
    "catalog": Kind("replace_catalog", 9, "catalogs", catalog),
    "report": Kind("store_report", 8, "reports", report),
}
