"""A node's facts."""

from __future__ import annotations

import random

from .fleet import (
    BASE_MODULES,
    ROLES,
    RUN_INTERVAL_S,
    Json,
    Node,
)


def gib(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"


def space(total: int, fraction_used: float) -> Json:
    used = int(total * fraction_used)
    return {
        "used": gib(used),
        "used_bytes": used,
        "available": gib(total - used),
        "available_bytes": total - used,
        "capacity": f"{fraction_used:.2%}",
    }


def interface_facts(node: Node, number: int, rng: random.Random) -> Json:
    address = node.ip(number)
    v4 = {"netmask": "255.255.255.0", "network": address.rsplit(".", 1)[0] + ".0"}
    address6 = "fe80::" + rng.randbytes(8).hex(":", 2)
    v6 = {"netmask": "ffff:ffff:ffff:ffff::", "network": "fe80::"}
    return {
        **v4,
        "ip": address,
        "ip6": address6,
        "mac": "52:54:00:" + rng.randbytes(3).hex(":"),
        "mtu": 1500,
        "netmask6": v6["netmask"],
        "network6": v6["network"],
        "scope6": "link",
        "bindings": [{"address": address, **v4}],
        "bindings6": [{"address": address6, "scope6": "link", "flags": ["permanent"], **v6}],
    }


def storage_facts(fixed: random.Random, moving: random.Random) -> Json:
    """Disks and mounts. Usage moves between runs on the first three mounts only."""
    mounts: Json = {}
    partitions: Json = {}
    paths = ("/", "/var", "/var/log", "/boot", "/home", "/tmp", "/opt", "/srv", "/data", "/backup")
    for number, path in enumerate(paths[: fixed.randint(5, len(paths))], start=1):
        total = fixed.choice((8, 20, 50, 200)) * 2**30
        used = fixed.uniform(0.1, 0.8) + (moving.uniform(0, 0.02) if number <= 3 else 0)
        common = {"filesystem": "xfs", "size": gib(total), "size_bytes": total}
        device = f"/dev/sda{number}"
        options = ["rw", "relatime", "attr2", "inode64", "noquota"]
        mounts[path] = {"device": device, "options": options, **common, **space(total, used)}
        partitions[device] = {"mount": path, "uuid": fixed.randbytes(16).hex(), **common}
    disks = {
        name: {"model": "QEMU HARDDISK", "serial": fixed.randbytes(8).hex(), "type": "ssd",
               "size": gib(2**39), "size_bytes": 2**39, "vendor": "QEMU"}
        for name in ("sda", "sdb", "sdc")[: fixed.randint(1, 3)]
    }
    return {"mountpoints": mounts, "partitions": partitions, "disks": disks}


def fact_values(node: Node, run: int) -> Json:
    """Structured facts shaped like Facter's, the usual legacy ones, and some custom ones."""
    fixed, moving = node.rng("facts"), node.rng("facts", run)
    system = node.system
    cores = fixed.choice((2, 4, 8, 16))
    ram = cores * 2**32
    uptime = fixed.randrange(86400, 200 * 86400) + run * RUN_INTERVAL_S
    days, hours = uptime // 86400, uptime // 3600
    major, minor = system.release.split(".")
    release = {"full": system.release, "major": major, "minor": minor}
    nics = {f"eth{n}": interface_facts(node, n, fixed) for n in range(fixed.randint(2, 4))}
    memory = space(ram, moving.uniform(0.2, 0.9))
    names = {"hostname": node.hostname, "domain": node.domain}
    host_keys = {
        kind: {
            "type": f"ssh-{kind}",
            "key": fixed.randbytes(size).hex(),
            "fingerprints": {"sha1": fixed.randbytes(20).hex(), "sha256": fixed.randbytes(32).hex()},
        }
        for kind, size in (("rsa", 272), ("ecdsa", 70), ("ed25519", 34))
    }
    values: Json = {
        **names,
        **storage_facts(fixed, moving),
        "role": node.role,
        "datacenter": node.site,
        "rack": f"r{fixed.randrange(40):02d}",
        "fqdn": node.certname,
        "clientcert": node.certname,
        "clientnoop": False,
        "clientversion": node.puppet_version,
        "puppetversion": node.puppet_version,
        "facterversion": "4.10.0",
        "trusted": {"authenticated": "remote", "certname": node.certname, **names,
                    "extensions": {"pp_role": node.role}},
        "os": {"family": system.family, "name": system.name, "release": release,
               "architecture": "x86_64", "hardware": "x86_64",
               "selinux": {"enabled": system.family == "RedHat"},
               "distro": {"id": system.name, "codename": system.codename, "release": release}},
        "osfamily": system.family,
        "operatingsystem": system.name,
        "operatingsystemrelease": system.release,
        "architecture": "x86_64",
        "kernel": "Linux",
        "kernelrelease": system.kernel,
        "kernelversion": system.kernel.split("-")[0],
        "networking": {**names, **nics["eth0"], "fqdn": node.certname, "primary": "eth0",
                       "interfaces": nics},
        "ipaddress": node.ip(),
        "interfaces": ",".join(nics),
        "memory": {"system": {"total": gib(ram), "total_bytes": ram, **memory},
                   "swap": {"total": gib(2**31), "total_bytes": 2**31, **space(2**31, 0)}},
        "memoryfree": memory["available"],
        "memoryfree_mb": memory["available_bytes"] / 2**20,
        "memorysize": gib(ram),
        "processors": {"count": cores, "cores": cores, "isa": "x86_64", "speed": "2.45 GHz",
                       "models": ["AMD EPYC 7763 64-Core Processor"] * cores},
        "processorcount": cores,
        "load_averages": {span: round(moving.uniform(0, cores), 2) for span in ("1m", "5m", "15m")},
        "system_uptime": {"days": days, "hours": hours, "seconds": uptime, "uptime": f"{days} days"},
        "uptime": f"{days} days",
        "uptime_days": days,
        "uptime_hours": hours,
        "uptime_seconds": uptime,
        "ssh": host_keys,
        "dmi": {"manufacturer": "QEMU", "bios": {"vendor": "SeaBIOS", "version": "1.16.3"},
                "product": {"name": "Standard PC", "uuid": node.uuid("dmi")}},
        "identity": {"uid": 0, "gid": 0, "user": "root", "group": "root", "privileged": True},
        "is_virtual": True,
        "virtual": "kvm",
        "timezone": "UTC",
        "path": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    }
    for nic, details in nics.items():
        for key in ("ip", "ip6", "mac", "mtu", "netmask", "network"):
            values[f"{key}_{nic}"] = details[key]
    for kind, details in host_keys.items():
        values[f"ssh{kind}key"] = details["key"]
    for module in BASE_MODULES + ROLES[node.role].modules:
        values[f"{module}_version"] = f"{major}.{len(module)}.{fixed.randrange(3)}"
        values[f"{module}_config_dir"] = f"/etc/{module}"
    return values
