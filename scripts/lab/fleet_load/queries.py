"""The queries that are timed, and the costly ones that other work is timed beside."""

from __future__ import annotations

import argparse
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice

from .client import Client, RequestFailed, collector_path, query_path
from .fleet import Json, configuration_version, sample_node
from .measuring import time_get

COUNT = ["function", "count"]
RETRY_AFTER_S = 1
COSTLY = {
    "all_resources": query_path("resources"),
    "all_catalogs": query_path("catalogs"),
    "all_edges": query_path("edges"),
    "resources_in_order": query_path("resources", order_by=[{"field": "title"}]),
    "count_by_title": query_path("resources", ["extract", [COUNT, "title"], ["group_by", "title"]]),
    "pattern_on_content": query_path("resources", ["~", "parameters.content", "(?i)time.*out = [0-9]+7\\n"]),
    "all_fact_contents": query_path("fact-contents"),
    "all_reports": query_path("reports"),
}


def usual_queries(certname: str) -> dict[str, str]:
    def resources(*conditions: object) -> str:
        return query_path("resources", ["extract", ["certname", "type", "title"], ["and", *conditions]])

    latest = ["=", "latest_report?", True]
    return {
        "node_list": query_path("nodes"),
        "one_node_facts": query_path(f"nodes/{certname}/facts"),
        "fact_filter": query_path("inventory", [
            "extract", ["certname"],
            ["and", ["=", "facts.os.family", "RedHat"], ["=", "facts.role", "db"]]]),
        "fact_value_counts": query_path("facts", [
            "extract", [COUNT, "value"], ["=", "name", "kernelrelease"], ["group_by", "value"]]),
        "collect_all_sshkeys": collector_path(certname, "Sshkey"),
        "collect_by_tag": collector_path(certname, "Haproxy::Balancermember", ["=", "tag", "pool_ams"]),
        "latest_report_statuses": query_path("reports", ["extract", ["certname", "status", "end_time"], latest]),
        "newest_100_reports": query_path("reports", order_by=[{"field": "receive_time", "order": "desc"}], limit=100),
        "latest_failed_events": query_path("events", ["and", latest, ["=", "status", "failure"]]),
        "by_class": resources(["=", "type", "Class"], ["=", "title", "Nginx"]),
        "by_title_pattern": resources(["~", "title", "^/etc/nginx/.*\\.conf$"]),
        "by_parameter": resources(["=", ["parameter", "ensure"], "latest"]),
        "by_tag": resources(["=", "tag", "redis::config"]),
        "limit_10": query_path("resources", limit=10),
        "one_catalog": query_path(f"catalogs/{certname}"),
    }


# These are timed only when --only names them.
FURTHER_QUERIES = {
    "catalogs_limit_10": query_path("catalogs", limit=10),
    "by_configuration_version": query_path("reports", [
        "extract", [COUNT], ["=", "configuration_version", configuration_version("staging", 0)]]),
}
QUERY_NAMES = [*usual_queries(""), *FURTHER_QUERIES]


def query(args: argparse.Namespace) -> Iterator[Json]:
    usual = usual_queries(sample_node(args.seed).certname)
    for name in args.only or usual:
        yield time_get(args, name, (usual | FURTHER_QUERIES)[name], args.keep_alive)


def costly(args: argparse.Namespace) -> Iterator[Json]:
    """The program ends with its queries unanswered, which hangs up on them."""
    outcomes: list[tuple[str, str]] = []

    def work(first: int) -> None:
        client = Client(args, keeps_alive=False)
        for name, path in islice(cycle(COSTLY.items()), first, None):
            try:
                client.drain("GET", path)
                outcomes.append((name, "answered"))
            except RequestFailed as error:
                outcomes.append((name, str(error)))
                time.sleep(RETRY_AFTER_S)

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    for number in range(args.connections):
        threading.Thread(target=work, args=[number], daemon=True).start()
    signal.sigwait([signal.SIGTERM])
    ended = outcomes.copy()
    yield {"name": "costly", "outcomes": {name: Counter(outcome for asked, outcome in ended if asked == name)
                                          for name in COSTLY}}
