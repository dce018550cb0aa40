"""Moves a fleet between PuppetDB and Thenward as an archive."""

from .servers import PUPPETDB, Server, until

ROUTE = "/pdb/admin/v1/archive"


def export(server: Server) -> bytes:
    response = server.request("GET", ROUTE)
    assert response.ok, response.text
    return response.content


def load(server: Server, archive: bytes) -> None:
    response = server.request("POST", ROUTE, files={"archive": archive})
    assert response.ok and response.json()["ok"], response.text


def delete_from_puppetdb(certname: str) -> None:
    command = {"command": "delete", "version": 1, "payload": {"certname": certname}}
    response = PUPPETDB.request("POST", "/pdb/admin/v1/cmd", json=command)
    assert response.ok, response.text


def replace_in_puppetdb(archive: bytes, source: Server) -> None:
    """Deletes every node of PuppetDB, imports the archive there, and waits until it has as much as `source`."""

    def ask(server: Server, query: object) -> list[dict[str, object]]:
        return list(server.request("POST", "/pdb/query/v4", json={"query": query}).json())

    for node in ask(PUPPETDB, "nodes[certname] { node_state = 'any' }"):
        delete_from_puppetdb(str(node["certname"]))
    assert not ask(PUPPETDB, "reports[hash] {}")
    load(PUPPETDB, archive)
    for entity in ("factsets", "catalogs", "reports", "catalog_inputs"):
        query = ["from", entity, ["extract", [["function", "count"]]]]
        until(f"PuppetDB has the archive's {entity}", lambda: ask(PUPPETDB, query) == ask(source, query))
