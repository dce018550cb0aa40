"""A node's resources and edges."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from functools import cache

from .fleet import (
    BASE_MODULES,
    ROLE_MODULES,
    RUNS_BETWEEN_CATALOG_CHANGES,
    WORDS,
    Json,
    Node,
)


@dataclass
class Graph:
    """A catalog's resources and edges, while they are being put together."""

    resources: list[Json] = field(default_factory=list)
    edges: list[Json] = field(default_factory=list)

    def add(self, parent: Json | None, kind: str, title: str, parameters: Json,
            exported: bool = False) -> Json:
        owner = parent["title"].lower() if parent else "main"
        own_tags = [kind.lower(), *([title.lower()] if kind == "Class" else [])]
        resource = {
            "type": kind,
            "title": title,
            "exported": exported,
            "file": f"/etc/puppetlabs/code/modules/{owner.split('::')[0]}/manifests/init.pp",
            "line": 5 + len(self.resources) % 17 * 9,
            "tags": list(dict.fromkeys(own_tags + (parent["tags"] if parent else []))),
            "parameters": parameters,
        }
        self.resources.append(resource)
        if parent:
            self.link(parent, "contains", resource)
        return resource

    def link(self, source: Json, relationship: str, target: Json) -> None:
        self.edges.append({
            "source": {"type": source["type"], "title": source["title"]},
            "target": {"type": target["type"], "title": target["title"]},
            "relationship": relationship,
        })


def add_module(graph: Graph, parent: Json, module: str, family: str) -> None:
    """A package, its configuration files and its service: 15 resources or so."""
    rng = random.Random(f"{module}/{family}")
    name = module.capitalize()
    settings = {f"{a}_{rng.choice(WORDS)}": rng.randrange(4096) for a in rng.sample(WORDS, 16)}
    top = graph.add(parent, "Class", name, settings)
    config = graph.add(top, "Class", f"{name}::Config", {})
    package = graph.add(top, "Package", module, {"ensure": "installed"})
    service = graph.add(top, "Service", module, {"ensure": "running", "enable": True})
    graph.add(top, "User", module, {"ensure": "present", "system": True, "shell": "/sbin/nologin"})
    for word in rng.sample(WORDS, rng.randint(9, 13)):
        lines = [f"{rng.choice(WORDS)}_{rng.choice(WORDS)} = {rng.randrange(65536)}"
                 for _ in range(rng.choice((1, 3, 8, 40)))]
        file = graph.add(config, "File", f"/etc/{module}/conf.d/{word}.conf", {
            "ensure": "file", "owner": "root", "group": module, "mode": "0640",
            "content": "\n".join(lines),
            "require": f"Package[{module}]",
            "notify": f"Service[{module}]",
        })
        graph.link(package, "required-by", file)
        graph.link(file, "notifies", service)


@cache
def role_graph(role: str, family: str) -> Graph:
    """The part of a catalog that all nodes of one role and OS family have in common."""
    graph = Graph()
    stage = graph.add(None, "Stage", "main", {})
    top = graph.add(stage, "Class", f"Role::{role.capitalize()}", {})
    for module in BASE_MODULES + ROLE_MODULES[role]:
        add_module(graph, top, module, family)
    return graph


def node_graph(node: Node, run: int) -> Graph:
    """The role's resources, plus about 15 that are this node's alone, some of them exported."""
    shared = role_graph(node.role, node.system.family)
    graph = Graph(list(shared.resources), list(shared.edges))
    host = graph.add(shared.resources[0], "Class", "Profile::Host", {"site": node.site})
    name, address = node.certname, node.ip()
    release = (run + node.phase) // RUNS_BETWEEN_CATALOG_CHANGES
    graph.add(host, "File", "/etc/app-release", {"content": f"{node.role} {release}\n"})
    graph.add(host, "Host", name, {"ip": address, "host_aliases": [node.hostname]})
    for word in WORDS[:8]:
        graph.add(host, "File", f"/etc/host.d/{word}", {"content": f"{name} {address} {word}\n"})
    key = node.rng("key").randbytes(34).hex()
    graph.add(host, "Sshkey", name, {"type": "ssh-ed25519", "key": key}, exported=True)
    graph.add(host, "Nagios_host", name, {"address": address, "use": "linux"}, exported=True)
    for check in ("disk", "load"):
        parameters = {"host_name": name, "check_command": f"check_nrpe!{check}"}
        graph.add(host, "Nagios_service", f"{check}_{name}", parameters, exported=True)
    if node.role == "web":
        pool = f"pool_{node.site}"
        backend = {"ipaddresses": address, "ports": 443, "tag": pool}
        member = graph.add(host, "Haproxy::Balancermember", name, backend, exported=True)
        member["tags"].append(pool)
    return graph
