"""What counts as an equal answer."""

import json
import os
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .servers import Server

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)")
RECEIPT_TIMES = {"facts_timestamp", "catalog_timestamp", "receive_time", "report_receive_time"}
# Sets, which PuppetDB gives in no fixed order.
UNORDERED = {"data", "tags"}


@dataclass(frozen=True)
class Question:
    method: str
    path: str
    parameters: dict[str, Any]
    # A body to send as it is, or as a form, in place of the parameters.
    body: str | None = None
    form: dict[str, str] | None = None

    def __str__(self) -> str:
        return f"{self.method} {self.path} {self.body or json.dumps(self.form or self.parameters, sort_keys=True)}"

    def is_ordered(self) -> bool:
        return bool(re.search(r"order[_ ]by|fact-names", str(self)))

    def sees_inputs_or_expiration(self) -> bool:
        return bool(re.search(r"catalog.input|expir", str(self)))

    def sees_inactive_nodes(self) -> bool:
        lists_all = re.search(r"v4/(reports|events|(aggregate-)?event-counts|catalogs|fact-paths)", self.path)
        return bool(lists_all or re.search(r"node_state|active|00039|packages {}", str(self)))

    def ask(self, server: Server) -> tuple[int, str | None, Any]:
        options: dict[str, Any] = {"params" if self.method == "GET" else "json": self.parameters}
        if self.body:
            options = {"data": self.body.encode(), "headers": {"Content-Type": "application/json"}}
        elif self.form:
            options = {"data": self.form}
        response = server.request(self.method, self.path, **options)
        return (
            response.status_code,
            response.headers.get("X-Records"),
            response.json() if response.status_code == 200 else response.text,
        )


def difference(question: Question, theirs: Server, ours: Server, keeps_receipt_times: bool) -> str | None:
    (status, total, expected), (our_status, our_total, found) = question.ask(theirs), question.ask(ours)
    if (status, total) != (our_status, our_total):
        return side_by_side(f"{status}, {total} in all: {expected}", f"{our_status}, {our_total} in all: {found}")
    if status != 200:
        return None
    expected, found = (rows(answer, question.is_ordered(), keeps_receipt_times) for answer in (expected, found))
    for their_row, our_row in zip([*expected, "no more"], [*found, "no more"]):
        if their_row != our_row:
            start = max(0, len(os.path.commonprefix([their_row, our_row])) - 120)
            return side_by_side(f"of {len(expected)}: {their_row[start:]}", f"of {len(found)}: {our_row[start:]}")
    return None


def side_by_side(theirs: str, ours: str) -> str:
    return f"PuppetDB {theirs:.300}\n  Thenward {ours:.300}"


def rows(answer: Any, is_ordered: bool, keeps_receipt_times: bool) -> list[str]:
    texts = []
    for row in answer if isinstance(answer, list) else [answer]:
        if isinstance(row, dict):
            own = RECEIPT_TIMES | ({"timestamp"} if "facts" in row else set())
            # The hash of a factset or a catalog says only whether it has changed, in each server's own way.
            masked = ({"hash"} if "facts" in row or "edges" in row else set()) | (set() if keeps_receipt_times else own)
            row = {key: value is None if key in masked else value for key, value in row.items()}
        texts.append(json.dumps(plain(row), sort_keys=True))
    return texts if is_ordered else sorted(texts)


def plain(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {inner: plain(item, inner) for inner, item in value.items()}
    if isinstance(value, list):
        items = [plain(item) for item in value]
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True)) if key in UNORDERED else items
    if isinstance(value, str) and TIME.fullmatch(value):
        return datetime.fromisoformat(value).isoformat()
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.12g}")
    return value
