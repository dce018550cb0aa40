"""The questions. Puppetboard and pypuppetdb are run, and what they send is recorded."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pypuppetdb
from pypuppetdb.api.base import BaseAPI

from .comparing import Question
from .fleet import DEACTIVATED, FACTS_ONLY, NAMES
from .servers import PUPPETDB, Server

ROOT = "/pdb/query/v4"
NODE = NAMES[0]


@contextmanager
def recording() -> Iterator[list[Question]]:
    asked, send = [], BaseAPI._make_request

    def record(api: Any, url: str, method: str, payload: dict[str, Any]) -> Any:
        if ROOT in url:
            texts = {name: value if isinstance(value, int) else str(value) for name, value in payload.items()}
            asked.append(Question(method.upper(), url.removeprefix(PUPPETDB.url), texts))
        return send(api, url, method, payload)

    with patch.object(BaseAPI, "_make_request", record):
        yield asked


def report_with(status: str) -> dict[str, Any]:
    query = f"reports[certname, hash] {{ status = '{status}' order by end_time limit 1 }}"
    return dict(PUPPETDB.request("POST", ROOT, json={"query": query}).json()[0])


def puppetboard_pages() -> list[str]:
    failed, changed = report_with("failed"), report_with("changed")
    table = "draw=1&start=0&length=25&order[0][column]=0&order[0][dir]=desc"
    return [
        "",
        "nodes",
        "nodes?status=failed",
        "nodes?status=changed",
        "nodes?status=unchanged",
        "nodes?status=unreported",
        f"node/{NODE}",
        f"node/{NODE}/facts/json",
        "inventory/json",
        "facts",
        "fact/kernelrelease/json",
        "fact/osfamily/Debian/json",
        "fact/processorcount/4/json",
        "fact/is_virtual/true/json",
        "failures",
        "radiator",
        f"reports/json?{table}",
        f"reports/json?{table}&search[value]=web",
        f"reports/{NODE}/json?{table}",
        *(
            f"reports/json?{table}&columns[1][search][value]={status}"
            for status in ("failed", "changed|noop", "unchanged")
        ),
        *(f"report/{report['certname']}/{report['hash']}" for report in (failed, changed)),
        f"catalogs/json?{table}",
        f"catalogs/json?{table}&search[value]=db",
        f"catalog/{NODE}",
        "daily_reports_chart.json",
        f"daily_reports_chart.json?certname={NODE}",
        "class_resource/Nginx/json",
        *"catalogs classes classes/json class_resource/Nginx inventory query reports metrics".split(),
        "fact/kernelrelease",
        "fact/os/children/json",
        "fact/osfamily/Debian",
        "metric/puppetlabs.puppetdb.population:name=num-nodes",
        f"catalogs/compare/{NODE}",
        f"catalogs/compare/{NODE}/json?{table}",
        f"catalogs/compare/{NODE}...{NAMES[1]}",
        f"reports/{NODE}",
    ]


def puppetboard_statuses() -> dict[str, int]:
    from puppetboard.app import app

    paths = [f"/{environment}/{page}" for environment in ("production", "staging", "*") for page in puppetboard_pages()]
    return {path: app.test_client().get(path, buffered=True, follow_redirects=True).status_code for path in paths}


def puppetboard_statuses_against(server: Server) -> dict[str, int]:
    """Shows Puppetboard's pages, once it has been loaded, with `server` in place of PuppetDB."""
    send = BaseAPI._make_request
    folder = server.certificates or Path()

    def redirect(api: Any, url: str, method: str, payload: dict[str, Any]) -> Any:
        api.session.trust_env = False
        with patch.multiple(
            api, ssl_verify=str(folder / "ca.pem"), ssl_cert=str(folder / "cert.pem"), ssl_key=str(folder / "key.pem")
        ):
            return send(api, url.replace(PUPPETDB.url, server.url), method, payload)

    with patch.object(BaseAPI, "_make_request", redirect):
        return puppetboard_statuses()


def record_puppetboard() -> tuple[list[Question], dict[str, int]]:
    """Gives what Puppetboard asks PuppetDB, and the status of each of its pages."""
    with tempfile.NamedTemporaryFile("w") as settings, recording() as asked:
        settings.write("PUPPETDB_HOST = '127.0.0.1'\nPUPPETDB_PORT = 18080\nSECRET_KEY = 'lab'\nOFFLINE_MODE = True\n")
        settings.write("ENABLE_CATALOG = True\nENABLE_CLASS = True\nDAILY_REPORTS_CHART_DAYS = 2\n")
        settings.flush()
        os.environ["PUPPETBOARD_SETTINGS"] = settings.name
        return asked, puppetboard_statuses()


def record_pypuppetdb() -> list[Question]:
    latest = '["=", "latest_report?", true]'
    with recording() as asked:
        db = pypuppetdb.connect(host="127.0.0.1", port=18080)
        node, report = db.node(NODE), next(db.reports(query=json.dumps(["=", "hash", report_with("failed")["hash"]])))
        for answer in (
            db.nodes(with_status=True),
            node.facts(),
            [node.fact("os")],
            node.resources(),
            node.resources("Package"),
            [node.resource("Service", "ssh")],
            node.reports(),
            report.events(),
            db.edges(query=json.dumps(["=", "certname", NODE])),
            db.environments(),
            db.facts("role"),
            db.facts("role", "web"),
            db.factsets(),
            db.fact_names(),
            db.fact_paths(),
            db.fact_contents(query='["=", "path", ["os", "release", "major"]]'),
            db.resources("Sshkey"),
            db.inventory(),
            db.resources("Class", "Nginx"),
            [db.catalog(NODE)],
            db.events(query=latest),
            db.events(),
            db.reports(order_by='[{"field": "start_time"}]', limit=7, offset=3, include_total=True),
            *(db.event_counts(subject, query=latest) for subject in ("certname", "resource", "containing_class")),
            db.event_counts("resource", count_by="certname", count_filter='[">", "skips", 0]'),
            db.aggregate_event_counts("certname,resource", query=latest),
            db.pql("nodes { certname ~ '^db' }"),
        ):
            list(answer)
    return asked


def of_bolt() -> list[Question]:
    """In the forms that Bolt's PuppetDB client builds."""
    names = ["or", *(["=", "certname", name] for name in [*NAMES[:3], DEACTIVATED, "unknown"])]
    paths = [
        "or",
        ["=", "path", ["os", "family"]],
        ["=", "path", ["networking", "interfaces", "eth0", "bindings", 0, "address"]],
    ]
    return [
        Question("POST", f"{ROOT}/inventory", {"query": names}),
        Question("POST", f"{ROOT}/fact-contents", {"query": ["and", names, paths]}),
        Question("POST", ROOT, {"query": "nodes[certname] {}"}),
        Question("POST", ROOT, {"query": "inventory[certname] { facts.osfamily = 'RedHat' }"}),
        Question("POST", ROOT, {"query": ["from", "nodes", ["extract", "certname", ["~", "certname", "^app"]]]}),
    ]


def of_manifests() -> list[Question]:
    """As the terminus asks: for collectors, for a node's facts, and for `puppetdb_query`."""

    def collect(kind: str, *condition: Any) -> Question:
        fixed = ["and", ["=", "type", kind], ["=", "exported", True], ["not", ["=", "certname", NODE]]]
        return Question("GET", f"{ROOT}/resources", {"query": json.dumps([*fixed, *condition])})

    tag, port = ["=", "tag", "pool_ams"], ["=", ["parameter", "ports"], 443]
    conditions = (
        tag,
        ["not", tag],
        port,
        ["=", ["parameter", "ports"], "443"],
        ["not", ["=", ["parameter", "absent"], "x"]],
        ["or", tag, ["=", "title", NAMES[4]]],
        ["and", port, ["=", ["parameter", "tag"], "pool_fra"]],
    )
    return [
        collect("Sshkey"),
        collect("Unknown"),
        *(collect("Haproxy::Balancermember", condition) for condition in conditions),
        *(Question("GET", f"{ROOT}/nodes/{name}/facts", {}) for name in (NAMES[1], FACTS_ONLY, DEACTIVATED, "unknown")),
        *listed("manifests.txt"),
    ]


def of_the_language() -> list[Question]:
    window = {"distinct_start_time": "2020-01-01T00:00:00Z", "distinct_end_time": "2999-01-01T00:00:00Z"}
    distinct = {"distinct_resources": "true", "query": '["=", "status", "failure"]'} | window
    return [
        *listed("language.txt"),
        Question("GET", f"{ROOT}/events", distinct),
        Question("GET", f"{ROOT}/event-counts", distinct | {"summarize_by": "certname"}),
        Question("GET", f"{ROOT}/nodes", {"include_facts_expiration": "true"}),
    ]


def listed(name: str) -> list[Question]:
    """A line is a query for the root, or a route and perhaps a query for it."""

    def question(line: str) -> Question:
        route, _, query = line.partition(" ") if line.startswith("/") else ("", "", line)
        return Question(
            "POST", ROOT + route, {"query": json.loads(query) if query.startswith("[") else query} if query else {}
        )

    text = (
        (Path(__file__).parent / name)
        .read_text()
        .replace("$NODE", NODE)
        .replace("$ODD", NAMES[1])
        .replace("$GONE", DEACTIVATED)
    )
    return [question(line) for line in text.splitlines() if line and not line.startswith("#")]
