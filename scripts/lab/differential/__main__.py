"""Gives one fleet to real PuppetDB and to Thenward, and requires equal answers to what real clients ask.

The same must hold for a Thenward that follows that PuppetDB, for one that imports its archive, and for PuppetDB after
it has imported ours. An argument names the folder `documentation/api/query` of PuppetDB, whose examples are asked too.
Run it through `make test-full`, which gives it a network of its own.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import archives, clients, examples, fleet
from .comparing import Question, difference
from .servers import PUPPETDB, Server, Thenward, peers, until

LEAST_FROM_CLIENTS = 100


def count_differences(questions: list[Question], ours: Server, keeps_receipt_times: bool) -> int:
    found = [(question, difference(question, PUPPETDB, ours, keeps_receipt_times)) for question in questions]
    wrong = [(question, why) for question, why in found if why]
    for question, why in wrong:
        print(f"DIFFERENT {question}\n  {why}")
    print(f"{len(questions) - len(wrong)} of {len(questions)} answers are equal")
    return len(wrong)


def check_import(follower: Thenward, questions: list[Question]) -> int:
    def status() -> dict[str, object]:
        return dict(follower.api("GET", "sources")["following"])

    until("the import ends", lambda: status()["synced_at"] and status()["with_history"] == status()["nodes"])
    # What was deactivated before the import is not imported.
    followed = [q for q in questions if not q.sees_inactive_nodes() and not q.sees_inputs_or_expiration()]
    wrong = count_differences(followed, follower.fleet, True)
    check = follower.api("POST", "sources/cut-over-check")
    assert check["is_safe"] and check["theirs"] > 0, check

    name = fleet.send_later_run(PUPPETDB)
    until("a new run is followed", lambda: follower.api("GET", f"nodes/{name}/runs")["total"] == fleet.RUNS + 1)
    return wrong


def check_puppetboard(expected: dict[str, int], ours: Server) -> int:
    found = clients.puppetboard_statuses_against(ours)
    # The lab's PuppetDB refuses Puppetboard its metrics, with a 403.
    wrong = [path for path, status in expected.items() if found[path] != (200 if status == 403 else status)]
    for path in wrong:
        print(f"DIFFERENT Puppetboard's {path}: {expected[path]} with PuppetDB, and {found[path]} with Thenward")
    print(f"{len(expected) - len(wrong)} of {len(expected)} pages of Puppetboard answer as they should")
    return len(wrong)


def check_archives(importer: Thenward, questions: list[Question]) -> int:
    # PuppetDB 7 exports nothing while it has a deactivated node, and no PuppetDB exports packages.
    archives.delete_from_puppetdb(fleet.DEACTIVATED)
    questions = [q for q in questions if "package" not in str(q)]
    archives.load(importer.fleet, archives.export(PUPPETDB))
    wrong = count_differences(questions, importer.fleet, False)
    archives.replace_in_puppetdb(archives.export(importer.fleet), importer.fleet)
    return wrong + count_differences(questions, importer.fleet, False)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        folder = Path(scratch)
        folder.chmod(0o755)  # PostgreSQL runs as a user of its own.
        stop_peers = running.enter_context(ExitStack())
        stop_peers.enter_context(peers(folder / "peers"))
        ours = running.enter_context(Thenward.start(folder / "ours", 18150))
        fleet.send([PUPPETDB, ours.fleet])

        of_puppetboard, statuses = clients.record_puppetboard()
        recorded = of_puppetboard + clients.record_pypuppetdb() + clients.of_bolt() + clients.of_manifests()
        from_clients = list({str(question): question for question in recorded}.values())
        assert len(from_clients) >= LEAST_FROM_CLIENTS, len(from_clients)
        print(f"{len(from_clients)} different questions are from clients")
        questions = from_clients + clients.of_the_language()
        wrong = count_differences(questions, ours.fleet, False) + check_puppetboard(statuses, ours.fleet)
        for documentation in sys.argv[1:]:
            wrong += count_differences(examples.in_documentation(Path(documentation)), ours.fleet, False)

        config = f'[puppetdb]\nurl = "{PUPPETDB.url}"\ninterval = "1s"\n'
        follower = running.enter_context(Thenward.start(folder / "follower", 18160, config))
        wrong += check_import(follower, questions)
        wrong += check_archives(running.enter_context(Thenward.start(folder / "importer", 18170)), questions)
        stop_peers.close()
        until("PuppetDB is missed", lambda: follower.api("GET", "sources")["following"]["error"])
    return int(wrong > 0)


sys.exit(main())
