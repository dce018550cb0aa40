"""The synthetic fleet: which nodes there are."""

from __future__ import annotations

import hashlib
import random
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import count
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

PRODUCER = "puppet.example.com"
RUN_INTERVAL_S = 1800
SITES = ("ams", "fra", "iad", "sin")
BASE_MODULES = ("ssh", "chrony", "rsyslog", "sudo", "firewall", "postfix", "nrpe", "logrotate", "auditd", "sssd")


@dataclass(frozen=True)
class Role:
    percent: int  # of the fleet's nodes
    resources: int  # in a catalog
    modules: tuple[str, ...]  # beside the base modules, and the module of the role's own application


ROLES = {
    "web": Role(14, 1800, ("nginx", "php", "certbot")),
    "app": Role(12, 3000, ("java", "tomcat", "filebeat", "consul")),
    "db": Role(8, 2400, ("postgresql", "pgbouncer", "bacula")),
    "cache": Role(6, 800, ("redis", "memcached")),
    "worker": Role(10, 1500, ("docker", "python", "supervisor")),
    "lb": Role(5, 1200, ("haproxy", "keepalived")),
    "api": Role(7, 2600, ("nginx", "nodejs", "consul", "filebeat")),
    "search": Role(4, 2000, ("java", "opensearch")),
    "broker": Role(3, 1400, ("erlang", "rabbitmq")),
    "stream": Role(3, 2200, ("java", "kafka", "zookeeper")),
    "kube": Role(6, 1000, ("containerd", "kubelet")),
    "build": Role(3, 3500, ("java", "jenkins", "docker", "python")),
    "monitor": Role(2, 5000, ("apache", "icinga", "grafana", "prometheus")),
    "logs": Role(2, 2800, ("java", "logstash", "opensearch")),
    "mail": Role(2, 1600, ("dovecot", "rspamd", "redis")),
    "dns": Role(2, 700, ("unbound",)),
    "bastion": Role(2, 500, ()),
    "storage": Role(3, 3200, ("nfs", "samba", "bacula")),
    "hosting": Role(3, 4500, ("apache", "php", "mysql", "certbot")),
    "batch": Role(3, 4000, ("java", "python", "slurm")),
}
OUTCOME_WEIGHTS = {"unchanged": 88, "changed": 8, "failed": 2, "noop": 2}
WORDS = """listen timeout workers buffer retry socket limit cache level format backlog pool
    interval threads queue cipher keepalive path mode bind rotate size user group""".split()


@dataclass(frozen=True)
class System:
    family: str
    name: str
    release: str
    codename: str
    kernel: str


SYSTEM_WEIGHTS = {
    System("RedHat", "Rocky", "9.4", "Blue Onyx", "5.14.0-427.el9.x86_64"): 30,
    System("RedHat", "RedHat", "8.10", "Ootpa", "4.18.0-553.el8.x86_64"): 20,
    System("Debian", "Debian", "12.7", "bookworm", "6.1.0-25-amd64"): 20,
    System("Debian", "Ubuntu", "22.04", "jammy", "5.15.0-122-generic"): 20,
    System("Debian", "Ubuntu", "24.04", "noble", "6.8.0-45-generic"): 10,
}


@dataclass(frozen=True)
class Node:
    seed: int
    index: int
    role: str
    site: str
    system: System
    environment: str
    puppet_version: str
    phase: int  # where in the run interval this node checks in, in seconds

    @property
    def has_node_block(self) -> bool:
        """Whether site.pp has a `node "NAME"` block for it, which tags every resource with `node` and the name."""
        return self.index % 2 == 0

    @property
    def hostname(self) -> str:
        return f"{self.role}{self.index:05d}"

    @property
    def domain(self) -> str:
        return f"{self.site}.example.com"

    @property
    def certname(self) -> str:
        return f"{self.hostname}.{self.domain}"

    def ip(self, interface: int = 0) -> str:
        subnet, host = divmod(self.index, 250)
        return f"10.{interface * 16 + subnet // 256}.{subnet % 256}.{host + 2}"

    def rng(self, *purpose: object) -> random.Random:
        return random.Random(repr((self.seed, self.index, purpose)))

    def uuid(self, *purpose: object) -> str:
        return str(uuid.UUID(int=self.rng(*purpose).getrandbits(128), version=4))


@dataclass(frozen=True)
class Shape:
    """How a fleet departs from the usual one. The flags of the same names say what each field means."""

    scale: float = 1
    change_every: int | None = None
    failing: int | None = None
    extra_facts: int = 0
    packages: int = 0
    short_reports: bool = False
    noop_events: int = 0
    export_to: int = 0
    collected_keys: int = 0

    def code_changes(self, run: int) -> int:
        """How often the code has changed before this run."""
        return run // self.change_every if self.change_every else 0


def weighted(rng: random.Random, weights: Mapping[T, int]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def make_node(seed: int, index: int) -> Node:
    rng = random.Random(f"{seed}/{index}")
    return Node(
        seed=seed,
        index=index,
        role=weighted(rng, {name: role.percent for name, role in ROLES.items()}),
        site=rng.choice(SITES),
        system=weighted(rng, SYSTEM_WEIGHTS),
        environment=weighted(rng, {"production": 90, "staging": 10}),
        puppet_version=weighted(rng, {"8.10.0": 70, "7.34.0": 30}),
        phase=rng.randrange(RUN_INTERVAL_S),
    )


def sample_node(seed: int) -> Node:
    """The node that is asked about: the first with a catalog of 3,000 resources."""
    return next(node for node in (make_node(seed, index) for index in count()) if node.role == "app")


def iso(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def configuration_version(environment: str, code_changes: int) -> str:
    """The version as a control repository's `config_version` script gives it."""
    commit = hashlib.sha1(f"{environment}/{code_changes}".encode()).hexdigest()
    return f"puppet-{environment}-{commit[:11]}"
