"""Gives one fleet to real PuppetDB and to Thenward, and requires equal answers to what real clients ask.

A second Thenward then imports the fleet from that PuppetDB, and must give the same answers too.
Run it through `make test-full`, which gives it a network of its own.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import clients, fleet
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


def check_import(follower: Thenward, questions: list[Question], stop_peers: ExitStack) -> int:
    def status() -> dict[str, object]:
        return dict(follower.api("GET", "sources")["following"])

    until("the import ends", lambda: status()["synced_at"] and status()["with_history"] == status()["nodes"])
    # What was deactivated before the import is not imported.
    wrong = count_differences([q for q in questions if not q.sees_inactive_nodes()], follower.fleet, True)
    check = follower.api("POST", "sources/cut-over-check")
    assert check["is_safe"] and check["theirs"] > 0, check

    name = fleet.send_later_run(PUPPETDB)
    until("a new run is followed", lambda: follower.api("GET", f"nodes/{name}/runs")["total"] == fleet.RUNS + 1)
    stop_peers.close()
    until("PuppetDB is missed", lambda: status()["error"])
    return wrong


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as running:
        folder = Path(scratch)
        folder.chmod(0o755)  # PostgreSQL runs as a user of its own.
        stop_peers = running.enter_context(ExitStack())
        stop_peers.enter_context(peers(folder / "peers"))
        ours = running.enter_context(Thenward.start(folder / "ours", 18150))
        fleet.send([PUPPETDB, ours.fleet])

        recorded = (
            clients.record_puppetboard() + clients.record_pypuppetdb() + clients.of_bolt() + clients.of_manifests()
        )
        from_clients = list({str(question): question for question in recorded}.values())
        assert len(from_clients) >= LEAST_FROM_CLIENTS, len(from_clients)
        print(f"{len(from_clients)} different questions are from clients")
        questions = from_clients + clients.of_the_language()
        wrong = count_differences(questions, ours.fleet, False)

        config = f'[puppetdb]\nurl = "{PUPPETDB.url}"\ninterval = "1s"\n'
        follower = running.enter_context(Thenward.start(folder / "follower", 18160, config))
        wrong += check_import(follower, questions, stop_peers)
    return int(wrong > 0)


sys.exit(main())
