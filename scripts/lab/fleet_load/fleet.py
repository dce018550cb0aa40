"""The synthetic fleet: which nodes there are."""

from __future__ import annotations

import random
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

PRODUCER = "puppet.example.com"
RUN_INTERVAL_S = 1800
RUNS_BETWEEN_CATALOG_CHANGES = 30
SITES = ("ams", "fra", "iad", "sin")
BASE_MODULES = ("ssh", "chrony", "rsyslog", "sudo", "firewall", "postfix", "nrpe", "logrotate")
ROLE_MODULES = {
    "web": ("nginx", "php", "certbot"),
    "app": ("java", "tomcat", "filebeat", "consul"),
    "db": ("postgresql", "pgbouncer", "backup"),
    "cache": ("redis", "memcached"),
    "worker": ("docker", "python", "supervisor"),
    "lb": ("haproxy", "keepalived"),
}
ROLE_WEIGHTS = (30, 25, 10, 8, 22, 5)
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


def weighted(rng: random.Random, weights: Mapping[T, int]) -> T:
    return rng.choices(list(weights), list(weights.values()))[0]


def make_node(seed: int, index: int) -> Node:
    rng = random.Random(f"{seed}/{index}")
    return Node(
        seed=seed,
        index=index,
        role=rng.choices(list(ROLE_MODULES), ROLE_WEIGHTS)[0],
        site=rng.choice(SITES),
        system=weighted(rng, SYSTEM_WEIGHTS),
        environment=weighted(rng, {"production": 90, "staging": 10}),
        puppet_version=weighted(rng, {"8.10.0": 70, "7.34.0": 30}),
        phase=rng.randrange(RUN_INTERVAL_S),
    )


def iso(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
