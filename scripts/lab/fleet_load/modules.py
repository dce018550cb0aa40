"""The fleet's Puppet modules. Each has a profile, the usual classes, and as many settings as its size asks for."""

from __future__ import annotations

import base64
import random
from functools import lru_cache

from .fleet import WORDS, Json, weighted
from .graph import Compiled, Declared, Graph
from .template import slot

NODE_KEYS = 200
# One setting in this many differs on each node, and a third of those have the node's name in their titles.
DIFFERING_EVERY = 10
FILE_LINES = {1: 25, 3: 25, 10: 30, 40: 17, 200: 3}


class Module:
    """A revision moves the lines of the module's `config` class, changes some of its files, and adds three."""

    def __init__(self, name: str, revision: int) -> None:
        self.name = name
        self.revision = revision
        self.rng = random.Random(name)
        self.graph = Graph(name)
        self.line = 12 + 4 * revision
        self.package = f"Package[{name}]"
        self.service = f"Service[{name}]"
        self.config = self.add_classes()

    def add_classes(self) -> Declared:
        graph, name, title = self.graph, self.name, self.name.capitalize()
        profile = graph.include(None, f"Profile::{title}", {"datacenter": slot("site"), "monitored": True})
        top = graph.include(profile, title, self.class_parameters())
        install = graph.include(top, f"{title}::Install", {"before": f"Class[{title}::Config]"})
        config = graph.include(top, f"{title}::Config", {"notify": f"Class[{title}::Service]"})
        service = graph.include(top, f"{title}::Service", {})
        for contained in (install, config, service):
            graph.link(top.reference, "contains", contained.reference)
        graph.declare(install, "Package", name, 9, {"ensure": "installed", "provider": slot("packager")})
        graph.declare(service, "Service", name, 14, {"ensure": "running", "enable": True, "hasrestart": True})
        return config

    def class_parameters(self) -> Json:
        rng = self.rng
        values: tuple[object, ...] = (
            True, False, "present", f"/var/lib/{self.name}", [], rng.sample(WORDS, 3),
            {word: rng.randrange(100) for word in rng.sample(WORDS, 4)})
        return {self.key(): rng.choice((*values, rng.randrange(4096))) for _ in range(rng.randint(10, 60))}

    def key(self) -> str:
        return "_".join(self.rng.choices(WORDS, k=2))

    def content(self, value: str) -> str:
        rng = self.rng
        lines = [f"{self.key()} = {rng.randrange(65536)}" if rng.random() < 0.8
                 else "# " + " ".join(rng.choices(WORDS, k=7)) for _ in range(weighted(rng, FILE_LINES))]
        lines[rng.randrange(len(lines))] = f'{self.key()} = "{value}"'
        return "\n".join(["# This file is managed by Puppet.", *lines, ""])

    def declare(self, kind: str, title: str, parameters: Json) -> Declared:
        self.line += len(parameters) + 3
        return self.graph.declare(self.config, kind, title, self.line, parameters)

    def file_parameters(self, content: str) -> Json:
        return {"ensure": "file", "owner": "root", "group": self.name, "mode": "0640", "content": content}

    def add_file(self, name: str, value: str) -> None:
        is_revised = self.revision > 0 and len(self.graph.resources) % 2 == 0
        content = self.content(value) + (f"revision = {self.revision}\n" if is_revised else "")
        parameters = self.file_parameters(content) | {"require": self.package, "notify": self.service}
        file = self.declare("File", f"/etc/{self.name}/conf.d/{name}.conf", parameters)
        if is_revised:
            self.graph.revised.append(file)

    def add_instance(self, name: str, value: str) -> None:
        path, declare = f"/etc/{self.name}/instances/{name}", self.graph.declare
        parameters = {"ensure": "present", "port": self.rng.randrange(1024, 65536), self.key(): value,
                      "options": {self.key(): self.rng.choice(WORDS) for _ in range(self.rng.randrange(6))}}
        instance = self.declare(f"{self.name.capitalize()}::Instance", name, parameters)
        file = declare(instance, "File", f"{path}.conf", 41, self.file_parameters(self.content(value)))
        command = f"/usr/sbin/{self.name}ctl reload {name} {value}"
        declare(instance, "Exec", f"reload {name}", 58, {"command": command, "refreshonly": True,
                                                        "path": ["/usr/bin", "/bin"], "subscribe": file.reference})

    def add_fragment(self, name: str, value: str) -> None:
        target = f"/etc/{self.name}/{self.name}.conf"
        parameters = {"target": target, "order": str(self.rng.randrange(99)), "content": self.content(value)}
        fragment = self.declare("Concat::Fragment", name, parameters)
        self.graph.declare(fragment, "Concat_fragment", name, 50, parameters | {"tag": target.replace("/", "_")})

    def add_account(self, name: str, value: str) -> None:
        home, declare = f"/home/{name}", self.graph.declare
        shared = {"ensure": "present", "uid": self.rng.randrange(2000, 60000), "comment": value, "shell": "/bin/bash",
                  "groups": [slot("admin_group")], "home": home}
        key = base64.b64encode(self.rng.randbytes(self.rng.choice((51, 51, 279)))).decode()
        account = self.declare("Accounts::User", name, shared | {"sshkeys": [key]})
        user = declare(account, "User", name, 212, shared)
        declare(account, "File", home, 240, {"ensure": "directory", "owner": name, "mode": "0700",
                                             "require": user.reference})
        declare(account, "Ssh_authorized_key", f"{name}@example.com", 263,
                {"user": name, "type": "ssh-rsa", "key": key, "options": [f'from="{value}"']})

    def add_ini_setting(self, name: str, value: str) -> None:
        self.declare("Ini_setting", name, {"ensure": "present", "path": f"/etc/{self.name}/{self.name}.ini",
                                           "section": self.rng.choice(WORDS), "setting": self.key(), "value": value,
                                           "notify": self.service})

    def add_rule(self, name: str, value: str) -> None:
        self.declare("Firewall", f"{self.rng.randrange(100, 900)} allow {name}",
                     {"proto": "tcp", "dport": [self.rng.randrange(65536)], "jump": "accept", "source": value})

    def add_cron(self, name: str, value: str) -> None:
        self.declare("Cron", name, {"command": f"/usr/local/bin/{self.name}-{self.key()} {value}", "user": "root",
                                    "hour": self.rng.randrange(24), "minute": self.rng.randrange(60)})

    def add_package(self, name: str, value: str) -> None:
        self.declare("Package", name, {"ensure": weighted(self.rng, {"installed": 19, "latest": 1})})

    def add_setting(self, number: int) -> None:
        rng = self.rng
        name = f"{self.name}-{self.key()}-{number}"
        value = f"{rng.choice(WORDS)}{rng.randrange(1000)}"
        kinds = {self.add_file: 30, self.add_instance: 12, self.add_fragment: 12, self.add_account: 5,
                 self.add_ini_setting: 20, self.add_rule: 7, self.add_cron: 4}
        if rng.randrange(DIFFERING_EVERY) == 0:
            value = rng.choice((f"{slot('ip')}:{rng.randrange(65536)}", f"{slot('memory_kb')}k",
                                slot(f"key{rng.randrange(NODE_KEYS)}")))
            if rng.randrange(3) == 0:
                name = f"{name}-{slot('hostname')}"
        else:
            kinds[self.add_package] = 10
        weighted(rng, kinds)(name, value)


@lru_cache(maxsize=100)
def compile_module(name: str, size: int, revision: int) -> Compiled:
    module = Module(name, revision)
    module.add_file("main", "default")
    while len(module.graph.resources) < size:
        module.add_setting(len(module.graph.resources))
    for number in range(3 * revision):
        added = module.declare("File", f"/etc/{name}/conf.d/added-{number}.conf",
                               module.file_parameters(module.content("added")))
        if number >= 3 * (revision - 1):
            module.graph.revised.append(added)
    return module.graph.compiled()
