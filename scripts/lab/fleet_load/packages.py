"""A node's packages, as the terminus sends them."""

from __future__ import annotations

from functools import cache

from .fleet import Node

PATCH_LEVELS = 8
OWN_PACKAGES = 5


@cache
def common_packages(system: str, role: str, level: int, count: int) -> list[list[str]]:
    """The system has nine in ten of the packages, and the role the rest. Each patch level changes one in twenty."""
    provider = "apt" if system in ("Debian", "Ubuntu") else "yum"
    packages = [["openssl", f"3.0.{7 + level}-1", provider]]
    for number in range(1, count):
        name = f"lib{provider}-{role if number % 10 == 0 else 'base'}-package{number}"
        release = 1 + (level + number % 20) // 20
        packages.append([name, f"{number % 13}.{number % 7}.{number % 31}-{release}.{system.lower()}", provider])
    return packages


def package_inventory(node: Node, count: int) -> list[list[str]]:
    """Nodes are at several patch levels, and each has a few packages that hardly any other has."""
    rng = node.rng("packages")
    common = common_packages(node.system.name, node.role, rng.randrange(PATCH_LEVELS), count - OWN_PACKAGES)
    numbers = rng.sample(range(3000), OWN_PACKAGES)
    own = [[f"tool{number}", f"1.{rng.randrange(30)}-1", common[0][2]] for number in numbers]
    return common + own
