"""What happens in a node's run, and the report of it."""

from __future__ import annotations

import random
from collections import Counter, defaultdict

from .catalogs import base_modules, modules_of, slot_values
from .fleet import BASE_MODULES, OUTCOME_WEIGHTS, Json, Node, Shape, configuration_version, iso, weighted
from .graph import Declared
from .template import Template, compact

UNCHANGED = '"skipped":false,"corrective_change":false,"events":[]'
TIMED_STEPS = ("catalog_application config_retrieval convert_catalog fact_generation file package "
               "plugin_sync service transaction_evaluation user").split()

# Resources with the status of each one's event, or "skipped".
Touched = list[tuple[Declared, str]]


def what_happens(node: Node, shape: Shape, run: int, applied: list[Declared]) -> tuple[str, Touched]:
    """The run's outcome, and the resources that it did not find in order."""
    if shape.noop_events:
        # Nothing is corrected, so each run finds the same resources.
        pending = node.rng("noop").sample(applied, min(shape.noop_events, len(applied)))
        return "noop", [(resource, "noop") for resource in pending]

    rng = node.rng("outcome", run)
    weights = OUTCOME_WEIGHTS
    if shape.failing is not None:
        weights = {"failed": 10 * shape.failing, "unchanged": 9 * (100 - shape.failing), "changed": 100 - shape.failing}
    outcome = weighted(rng, weights)
    base = base_modules(shape, run)
    if outcome == "failed":
        package, *others = rng.choice(base).applied
        return outcome, [(package, "failure"), *((r, "skipped") for r in others if r.requires == package.reference)]

    changes = shape.code_changes(run)
    if run > 0 and changes > shape.code_changes(run - 1):
        resources = base[(changes - 1) % len(BASE_MODULES)].revised
    elif outcome == "unchanged":
        return outcome, []
    else:
        files = [resource for resource in applied if resource.kind == "File"]
        resources = rng.sample(files, min(len(files), rng.choice((1, 1, 2, 3, 5, 20))))
    outcome, status = ("noop", "noop") if outcome == "noop" else ("changed", "success")
    return outcome, [(resource, status) for resource in resources]


def resource_event(resource: Declared, status: str, when: str, rng: random.Random) -> Json:
    if status == "failure":
        prop, old, new = "ensure", "absent", "present"
        message = (f"change from 'absent' to 'present' failed: installing {resource.title} "
                   "returned 1: the package mirror did not answer within 30 seconds")
    else:
        prop = "content"
        old, new = ("{sha256}" + rng.randbytes(32).hex() for _ in range(2))
        message = (f"current_value '{old}', should be '{new}' (noop)" if status == "noop"
                   else f"content changed '{old}' to '{new}'")
    return {"status": status, "timestamp": when, "name": f"{prop}_changed", "property": prop,
            "old_value": old, "new_value": new, "message": message,
            "corrective_change": status == "success" and rng.random() < 0.2}


def metrics(touched: Touched, total: int, corrected: int, duration: float, rng: random.Random) -> list[Json]:
    count = Counter(status for _, status in touched)
    events = len(touched) - count["skipped"]
    groups: dict[str, Json] = {
        "resources": {"total": total, "changed": count["success"], "failed": count["failure"],
                      "skipped": count["skipped"], "out_of_sync": events, "restarted": 0,
                      "failed_to_restart": 0, "scheduled": 0, "corrective_change": corrected},
        "events": {"total": events, **{status: count[status] for status in ("success", "failure", "noop")}},
        "changes": {"total": count["success"]},
        "time": {"total": duration, **{step: rng.uniform(0, duration / 8) for step in TIMED_STEPS}},
    }
    return [{"category": category, "name": name, "value": value}
            for category, group in groups.items() for name, value in group.items()]


def log(level: str, message: str, when: str, resource: Declared | None = None) -> Json:
    return {"level": level, "message": message, "time": when,
            "source": "/" + "/".join(resource.path) if resource else "Puppet",
            "tags": [level, *(resource.tags if resource else ())],
            "file": resource.file if resource else None, "line": resource.line if resource else None}


def report_members(node: Node, shape: Shape, run: int, end: float) -> str:
    """The members of the report's JSON object that no other command has."""
    modules = modules_of(node, shape, run)
    applied = [resource for module in modules for resource in module.applied]
    outcome, touched = what_happens(node, shape, run, applied)
    rng = node.rng("report", run)
    event_rng = node.rng("noop events") if shape.noop_events else rng
    duration = rng.uniform(4, 40)
    when = iso(end - duration / 2)
    version = configuration_version(node.environment, shape.code_changes(run))
    values = defaultdict(lambda: UNCHANGED, slot_values(node), second=when.partition(".")[0])

    logs = [log("info", message, when) for message in (
        f"Using environment '{node.environment}'", "Retrieving pluginfacts", "Retrieving plugin",
        "Loading facts", f"Caching catalog for {node.certname}", f"Applying configuration version '{version}'")]
    corrected = 0
    for resource, status in touched:
        events = [] if status == "skipped" else [resource_event(resource, status, when, event_rng)]
        is_corrective = any(event["corrective_change"] for event in events)
        corrected += is_corrective
        found = {"skipped": not events, "corrective_change": is_corrective, "events": events}
        values[resource.status_slot] = compact(found)[1:-1]
        level = {"failure": "err", "skipped": "warning"}.get(status, "notice")
        message = events[0]["message"] if events else "Skipping because of failed dependencies"
        logs.append(log(level, message, when, resource))
    logs.append(log("notice", f"Applied catalog in {duration:.2f} seconds", when))

    summary = compact({
        "puppet_version": node.puppet_version,
        "report_format": 12,
        "configuration_version": version,
        "start_time": iso(end - duration),
        "end_time": iso(end),
        "status": "unchanged" if outcome == "noop" else outcome,
        "noop": outcome == "noop",
        "noop_pending": outcome == "noop",
        "corrective_change": corrected > 0,
        "cached_catalog_status": "not_used",
        "logs": logs,
        "metrics": metrics(touched, len(applied), corrected, duration, rng),
    })
    if shape.short_reports:
        statuses = [Template(resource.status()) for resource, _ in touched]
    else:
        statuses = [module.statuses for module in modules]
    resources = ",".join(template.fill(values) for template in statuses)
    return f'{Template(summary[1:-1]).fill(values)},"resources":[{resources}]'
