"""Resources and edges, as Puppet compiles them and the terminus sends them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .fleet import Json
from .template import MARK, Template, compact, items, more_items, slot

VALID_TAG = re.compile(r"\w[\w:.-]*")
# For each metaparameter, its edge's relationship, and whether the edge starts at the resource that has it.
RELATIONSHIPS = {"before": ("before", True), "require": ("required-by", False),
                 "notify": ("notifies", True), "subscribe": ("subscription-of", False)}


@dataclass(frozen=True, slots=True)
class Declared:
    kind: str
    title: str
    file: str
    line: int
    tags: tuple[str, ...]
    path: tuple[str, ...]  # what contains it, and then itself
    requires: str | None
    status_slot: str  # the slot for what a report says of it

    @property
    def reference(self) -> str:
        return f"{self.kind}[{self.title}]"

    def status(self) -> str:
        """Its entry in a report's list of resources."""
        head = {"timestamp": f"{slot('second')}.{self.line * 7_654_321 % 10**9:09d}Z", "resource_type": self.kind,
                "resource_title": self.title, "file": self.file, "line": self.line, "containment_path": self.path}
        return f"{compact(head)[:-1]},{slot(self.status_slot)}}}"


@dataclass(frozen=True)
class Compiled:
    """A module's part of a catalog and of a report."""

    resources: Template
    edges: Template
    statuses: Template
    applied: list[Declared]  # what an agent applies: neither containers nor exports
    revised: list[Declared]  # what the last change to the module changed on a node
    size: int


def tags_of(*names: str) -> list[str]:
    """Puppet tags with each name that is valid as a tag, and with the segments of a qualified one."""
    valid = [name.lower() for name in names if VALID_TAG.fullmatch(name.replace(MARK, ""))]
    return [tag for name in valid for tag in (name, *name.split("::"))]


class Graph:
    """A module's resources and edges, while they are being declared."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.resources: list[Json] = []
        self.edges: list[Json] = []
        self.applied: list[Declared] = []
        self.revised: list[Declared] = []

    def include(self, parent: Declared | None, title: str, parameters: Json) -> Declared:
        """A class inherits the tags of the class that includes it, but the stage contains it."""
        module, *inner = title.lower().split("::")
        manifest = "/".join(inner) or "init"
        file = f"/etc/puppetlabs/code/environments/{slot('environment')}/modules/{module}/manifests/{manifest}.pp"
        tags = tuple(dict.fromkeys([*tags_of("class", title), *(parent.tags if parent else ())]))
        declared = Declared("Class", title, file, 0, tags, ("Stage[main]", title), None, "")
        self.record(declared, {"kind": "unknown"}, parameters, False)
        self.link("Stage[main]", "contains", declared.reference)
        return declared

    def declare(self, parent: Declared, kind: str, title: str, line: int, parameters: Json,
                exported: bool = False) -> Declared:
        """A defined type's resources are all declared in its own manifest."""
        is_defined = "::" in kind
        file = parent.file
        if parent.kind != "Class":
            module, manifest = parent.kind.lower().split("::")
            file = f"{file.partition('/modules/')[0]}/modules/{module}/manifests/{manifest}.pp"
        tags = tuple(dict.fromkeys([*tags_of(parameters.get("tag", ""), kind, title), *parent.tags]))
        declared = Declared(kind, title, file, line, tags, (*parent.path, f"{kind}[{title}]"),
                            parameters.get("require"), f"status_{self.name}_{len(self.resources)}")
        origin = {"file": file, "line": line, "kind": "defined_type" if is_defined else "compilable_type"}
        self.record(declared, origin, parameters, exported)
        self.link(parent.reference, "contains", declared.reference)
        if not is_defined and not exported:
            self.applied.append(declared)
        return declared

    def record(self, declared: Declared, origin: Json, parameters: Json, exported: bool) -> None:
        # Tags are a set, so the node's name is not inherited by a resource that has it already.
        inherited = "tags_but_name" if slot("certname") in declared.tags else "tags"
        self.resources.append({"type": declared.kind, "title": declared.title,
                               "tags": [*declared.tags, more_items(inherited)], **origin,
                               "exported": exported, "parameters": parameters})
        for metaparameter, (relationship, is_forward) in RELATIONSHIPS.items():
            if other := parameters.get(metaparameter):
                source, target = (declared.reference, other) if is_forward else (other, declared.reference)
                self.link(source, relationship, target)

    def link(self, source: str, relationship: str, target: str) -> None:
        self.edges.append(edge(source, relationship, target))

    def compiled(self) -> Compiled:
        statuses = Template(",".join(declared.status() for declared in self.applied))
        return Compiled(Template(items(self.resources)), Template(items(self.edges)), statuses,
                        self.applied, self.revised, len(self.resources))


def edge(source: str, relationship: str, target: str) -> Json:
    def vertex(reference: str) -> Json:
        kind, _, title = reference[:-1].partition("[")
        return {"type": kind, "title": title}

    return {"source": vertex(source), "target": vertex(target), "relationship": relationship}
