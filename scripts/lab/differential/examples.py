"""Finds the examples in a copy of PuppetDB's documentation of version 4, which is not part of this project."""

import json
import re
import shlex
from pathlib import Path

from .comparing import Question
from .servers import PUPPETDB

ROOT = "/pdb/query/v4"
ENTITY_PAGES = re.compile(r"[a-z_-]+s|inventory")
PQL = re.compile(r"^ {4,}([a-z_]+ *(?:\[[^\n]*?\])? *\{.*?\}) *$", re.MULTILINE | re.DOTALL)
AST = re.compile(r'^ *(?=\[ *"(?:and|or|not|in|from|extract|null\?|subquery|[=<>~]+)" *,)', re.MULTILINE)
CURL = re.compile(r"^[ $]*(curl .*?)(?=\n\s*\n|\n```|\Z)", re.MULTILINE | re.DOTALL)


def in_documentation(folder: Path) -> list[Question]:
    """The folder is `documentation/api/query` of PuppetDB's repository."""
    found: list[Question] = []
    for page in sorted(folder.rglob("*.markdown")):
        text = page.read_text()
        if page.stem != "upgrading-from-v3":
            found += [question for line in CURL.findall(text) if (question := of_curl(line))]
            found += [Question("POST", ROOT, {"query": query}) for query in PQL.findall(text)]
            found += of_asts(text, page.stem)
    distinct = {str(question): question for question in found}.values()
    comparable = [question for question in distinct if has_one_answer(question)]
    print(f"PuppetDB has one right answer to {len(comparable)} of its {len(distinct)} examples")
    return comparable


def has_one_answer(question: Question) -> bool:
    """PuppetDB refuses some of its own examples, and the pages of `/facts` that they ask for have no fixed order."""
    is_arbitrary_page = question.path.endswith("/facts") and "limit" in str(question)
    return not is_arbitrary_page and question.ask(PUPPETDB)[0] in (200, 404)


def of_curl(command: str) -> Question | None:
    """Keeps the line's own method and body, with which curl sends a form unless it has `-G`."""
    words: list[str] = []
    lines = command.replace("\\\n", " ").splitlines()
    for count in range(1, len(lines) + 1):
        try:
            words = shlex.split("\n".join(lines[:count]))
            break
        except ValueError:
            continue
    url = next((word for word in words if ROOT in word), None)
    if url is None:
        return None
    pairs = list(zip(words, words[1:]))
    data = [value for flag, value in pairs if flag in ("-d", "--data", "--data-urlencode")]
    method = next((value for flag, value in pairs if flag == "-X"), "POST" if data and "-G" not in words else "GET")
    path = url[url.index(ROOT) :]
    if data and data[0].lstrip().startswith("{"):
        return Question(method, path, {}, body=data[0])
    parameters = dict(item.partition("=")[::2] for item in data)
    return Question(method, path, {}, form=parameters) if "-G" not in words else Question(method, path, parameters)


def of_asts(text: str, page: str) -> list[Question]:
    """An AST without `from` goes to its page's entity. On a general page, it goes to each of the usual ones."""
    entities = [page.replace("_", "-")] if ENTITY_PAGES.fullmatch(page) else ["nodes", "facts", "resources", "reports"]
    questions, end = [], 0
    for start in (match.end() for match in AST.finditer(text)):
        try:
            ast, next_end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError:
            continue
        if start >= end:
            end = next_end
            paths = [ROOT] if ast[0] == "from" else [f"{ROOT}/{entity}" for entity in entities]
            questions += [Question("POST", path, {"query": ast}) for path in paths]
    return questions
