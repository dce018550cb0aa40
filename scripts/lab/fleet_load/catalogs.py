"""A node's catalog: the modules of its role, with the node's own values filled in."""

from __future__ import annotations

import base64
import random
from functools import cache

from .fleet import BASE_MODULES, ROLES, Json, Node, Shape, make_node
from .graph import Compiled, Graph, edge
from .modules import NODE_KEYS, compile_module
from .template import items, slot

BASE_MODULE_SIZE = 45
HOST_KEY_BYTES = {"rsa": 407, "ecdsa": 104, "ed25519": 51}
KEY_SLOTS = [f"key{number}" for number in range(NODE_KEYS)]


def host_keys(node: Node) -> dict[str, str]:
    rng = node.rng("host keys")
    return {kind: base64.b64encode(rng.randbytes(size)).decode() for kind, size in HOST_KEY_BYTES.items()}


def slot_values(node: Node) -> dict[str, str]:
    rng = node.rng("catalog")
    keys = rng.randbytes(16 * NODE_KEYS).hex(" ", 16).split()
    is_debian = node.system.family == "Debian"
    role_tags = [f"role::{node.role}", "role", node.role]
    node_tags = ["node", node.certname] if node.has_node_block else []
    return {
        **dict(zip(KEY_SLOTS, keys)),
        **{f"{kind}_key": key for kind, key in host_keys(node).items()},
        "certname": node.certname,
        "hostname": node.hostname,
        "environment": node.environment,
        "site": node.site,
        "ip": node.ip(),
        "memory_kb": str(rng.randrange(2**21, 2**26)),
        "packager": "apt" if is_debian else "dnf",
        "admin_group": "sudo" if is_debian else "wheel",
        "tags": "," + items(role_tags + node_tags),
        "tags_but_name": "," + items(role_tags + node_tags[:1]),
    }


def sshkey(kind: str, key: str, aliases: list[str]) -> Json:
    return {"ensure": "present", "type": f"ssh-{kind}", "key": key, "host_aliases": aliases}


@cache
def host_profile(role: str) -> Compiled:
    """What a node says of itself, and what it exports."""
    graph = Graph("host")
    name, hostname, address = slot("certname"), slot("hostname"), slot("ip")
    host = graph.include(None, "Profile::Host", {"site": slot("site")})
    graph.declare(host, "File", "/etc/app-release", 8, {"content": f"{role}\n"})
    graph.declare(host, "Host", name, 12, {"ip": address, "host_aliases": [hostname]})
    for kind in HOST_KEY_BYTES:
        parameters = sshkey(kind, slot(f"{kind}_key"), [name, hostname, address])
        graph.declare(host, "Sshkey", f"{name}_{kind}", 21, parameters, exported=True)
    graph.declare(host, "Nagios_host", name, 30, {"address": address, "use": "linux"}, exported=True)
    for check in ("disk", "load"):
        parameters = {"host_name": name, "check_command": f"check_nrpe!{check}"}
        graph.declare(host, "Nagios_service", f"{check}_{name}", 36, parameters, exported=True)
    if role == "web":
        backend = {"ipaddresses": address, "ports": 443, "tag": f"pool_{slot('site')}"}
        graph.declare(host, "Haproxy::Balancermember", name, 45, backend, exported=True)
    return graph.compiled()


@cache
def collected_keys(seed: int, nodes: int) -> Compiled:
    graph = Graph("known_hosts")
    known_hosts = graph.include(None, "Profile::Known_hosts", {})
    for node in (make_node(seed, index) for index in range(nodes)):
        for kind, key in host_keys(node).items():
            parameters = sshkey(kind, key, [node.certname, node.hostname, node.ip()])
            graph.declare(known_hosts, "Sshkey", f"known_{node.certname}_{kind}", 21, parameters)
    return graph.compiled()


@cache
def exports_to_each(seed: int, nodes: int) -> Compiled:
    graph = Graph("grants")
    grants = graph.include(None, "Profile::Grants", {})
    graph.declare(grants, "File", "/etc/grants", 4, {"ensure": "directory"})
    for node in (make_node(seed, index) for index in range(nodes)):
        parameters = {"content": f"{slot('key0')}\n", "tag": node.certname}
        graph.declare(grants, "File", f"/etc/grants/{slot('hostname')}-{node.hostname}", 9, parameters, exported=True)
    return graph.compiled()


def base_modules(shape: Shape, run: int) -> list[Compiled]:
    """Each change to the code revises the next base module, so it touches every catalog."""
    rounds, rest = divmod(shape.code_changes(run), len(BASE_MODULES))
    return [compile_module(name, round(BASE_MODULE_SIZE * shape.scale), rounds + (position < rest))
            for position, name in enumerate(BASE_MODULES)]


@cache
def role_modules(role: str, scale: float) -> list[Compiled]:
    """The module of the role's own application makes up the role's size."""
    sizes = {name: random.Random(name).randint(40, 160) for name in ROLES[role].modules}
    sizes[f"{role}_site"] = ROLES[role].resources - sum(sizes.values()) - (BASE_MODULE_SIZE + 2) * len(BASE_MODULES)
    return [compile_module(name, round(size * scale), 0) for name, size in sizes.items()]


def modules_of(node: Node, shape: Shape, run: int) -> list[Compiled]:
    modules = [*base_modules(shape, run), host_profile(node.role), *role_modules(node.role, shape.scale)]
    if shape.collected_keys:
        modules.append(collected_keys(node.seed, shape.collected_keys))
    if shape.export_to:
        modules.append(exports_to_each(node.seed, shape.export_to))
    return modules


def top_scope(node: Node) -> tuple[list[Json], list[Json]]:
    """The resources that come before those of any module, and their edges."""
    def resource(kind: str, title: str, tags: list[str], parameters: Json) -> Json:
        return {"type": kind, "title": title, "tags": tags, "kind": "unknown", "exported": False,
                "parameters": parameters}

    role = f"Role::{node.role.capitalize()}"
    node_tags = ["node", node.certname] if node.has_node_block else []
    resources = [resource("Stage", "main", ["stage"], {"name": "main"}),
                 resource("Class", "Settings", ["class", "settings"], {}),
                 resource("Class", "main", ["class"], {"name": "main"})]
    edges = [edge("Stage[main]", "contains", f"Class[{title}]") for title in ("Settings", "main", role)]
    if node.has_node_block:
        resources.append(resource("Node", node.certname, [*node_tags, "class"], {}))
        edges.append(edge("Class[main]", "contains", f"Node[{node.certname}]"))
    resources.append(resource("Class", role, ["class", role.lower(), "role", node.role, *node_tags], {}))
    return resources, edges


def resources_and_edges(node: Node, shape: Shape, run: int) -> str:
    """These two members of the catalog's JSON object."""
    values, modules = slot_values(node), modules_of(node, shape, run)
    top_resources, top_edges = top_scope(node)
    resources = ",".join([items(top_resources), *(module.resources.fill(values) for module in modules)])
    edges = ",".join([items(top_edges), *(module.edges.fill(values) for module in modules)])
    return f'"resources":[{resources}],"edges":[{edges}]'
