"""Starts the servers that are compared, and talks to them."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests

LAB = Path(__file__).parent.parent
BINARY = os.environ["THENWARD"]


@dataclass(frozen=True)
class Server:
    url: str
    certificates: Path | None = None

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        if folder := self.certificates:
            options |= {"verify": str(folder / "ca.pem"), "cert": (str(folder / "cert.pem"), str(folder / "key.pem"))}
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, timeout=120, allow_redirects=False, **options)


PUPPETDB = Server("http://127.0.0.1:18080")


@dataclass(frozen=True)
class Thenward:
    operator: Server
    fleet: Server
    token: str

    @staticmethod
    @contextmanager
    def start(folder: Path, port: int, config: str = "") -> Iterator["Thenward"]:
        def run(*words: str) -> str:
            return subprocess.check_output([BINARY, *words, "--data", folder], text=True).strip()

        token = run("token", "create", "--name", "lab", "--access", "admin")
        run("cert", "issue", "compiler", "--out", str(folder / "compiler"))
        (folder / "config.toml").write_text(config)
        addresses = [f"--listen=127.0.0.1:{port}", f"--fleet-listen=127.0.0.1:{port + 1}"]
        options = ["--compiler=compiler", f"--data={folder}", f"--config={folder / 'config.toml'}"]
        with subprocess.Popen([BINARY, "serve", *addresses, *options], stdout=subprocess.DEVNULL) as process:
            try:
                operator = Server(f"http://127.0.0.1:{port}")
                until("Thenward answers", lambda: operator.request("GET", "/healthz").ok)
                yield Thenward(operator, Server(f"https://localhost:{port + 1}", folder / "compiler"), token)
            finally:
                process.terminate()

    def api(self, method: str, path: str) -> Any:
        response = self.operator.request(method, f"/api/v1/{path}", headers={"Authorization": f"Bearer {self.token}"})
        assert response.ok, response.text
        return response.json()


@contextmanager
def peers(folder: Path) -> Iterator[None]:
    try:
        subprocess.run([LAB / "peers", "up", folder], check=True, env=os.environ | {"PEERS_VENV": sys.prefix})
        yield
    finally:
        subprocess.run([LAB / "peers", "down", folder], check=True)


def until(what: str, has_happened: Callable[[], object]) -> None:
    for _ in range(1200):
        try:
            if has_happened():
                return
        except requests.ConnectionError:
            pass
        time.sleep(0.25)
    raise TimeoutError(f"never happened: {what}")
