import { type ChildProcess, execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import { expect } from "@playwright/test";

export const ROOT = resolve(import.meta.dirname, "../..");
const BUILT = resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", process.env.THENWARD_PROFILE ?? "debug");
export const BINARIES = process.env.THENWARD_BINARIES ?? BUILT;
export const COMPILER = "puppet.lab.test";

/** A config file with a provider, `lab`, whose machines are agents on this one. */
export const CLOUD = `[ssh.default]\n[providers.lab]\nkind = "program"\nprogram = "${ROOT}/server/tests/fixtures/cloud.sh"\n`;

let lastPort = 11_000 + (process.pid % 90) * 200;

/** Below the range that outgoing connections use, so that it stays free until it is needed. */
export async function freePort(): Promise<number> {
  const port = ++lastPort;
  const probe = createServer().listen(port, "127.0.0.1");
  const isFree = await once(probe, "listening").then(Boolean, () => false);
  await new Promise((closed) => probe.close(closed));
  return isFree ? port : freePort();
}

async function end(child: ChildProcess): Promise<void> {
  if (child.exitCode === null && child.signalCode === null && child.kill()) await once(child, "exit");
}

/** The paths that the web site answers, as its router lists them. */
export function operatorRoutes(): string[] {
  const lines = execFileSync(join(BINARIES, "thenward"), ["routes"], { encoding: "utf8" }).split("\n");
  return lines.flatMap((line) => line.match(/^operator (.+)/)?.[1] ?? []);
}

/** A server and its agents in a scratch folder. */
export class Site {
  readonly folder = mkdtempSync(join(tmpdir(), "thenward-e2e-"));
  url = "";
  fleetPort = 0;
  private token = "";
  private readonly processes: ChildProcess[] = [];

  /** Gives the link that the command prints. */
  async start(command: "serve" | "demo", config = ""): Promise<string> {
    const port = await freePort();
    this.fleetPort = await freePort();
    this.url = `http://127.0.0.1:${port}`;
    mkdirSync(this.path("tasks"));
    const addresses = [`--listen=127.0.0.1:${port}`, `--fleet-listen=127.0.0.1:${this.fleetPort}`];
    const options = command === "demo" ? [] : [`--config=${this.path("config.toml")}`, `--compiler=${COMPILER}`];
    writeFileSync(this.path("config.toml"), config);
    this.launch("thenward", "server", [command, "--data", this.path("data"), ...addresses, ...options], {});
    const link = (): string | undefined => this.read("server.log").match(/http:\S+\?\S+(?=\n)/)?.[0];
    await expect.poll(link, { timeout: 120_000 }).toBeDefined();
    this.token = this.command("token", "create", "--name", "test", "--access", "admin").trim();
    return link() ?? "";
  }

  async stop(): Promise<void> {
    await Promise.all(this.processes.slice(1).map(end));
    await Promise.all(this.processes.map(end));
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Gives the provider of `CLOUD` what it needs. */
  furnishCloud(): void {
    writeFileSync(this.path("fleet-url"), `https://localhost:${this.fleetPort}`);
    symlinkSync(join(BINARIES, "thenward"), this.path("thenward-agent"));
    this.script("converge", "exit 2");
    this.script("service", '[ "$2" = status ] && exec test ! -e "$NODE.down"; rm -f "$NODE.down"');
  }

  stopServer(): void {
    this.processes[0].kill();
  }

  /** Stops the server, waits for `whileDown`, and starts the server again as it was. */
  async restartServer(whileDown: () => Promise<void>): Promise<void> {
    const [server] = this.processes;
    await end(server);
    await whileDown();
    this.launch("thenward", "server", server.spawnargs.slice(1), {});
    this.processes.splice(0, 1, ...this.processes.splice(-1));
    const isUp = (): Promise<boolean> => fetch(`${this.url}/healthz`).then(Boolean, () => false);
    await expect.poll(isUp, { intervals: [100] }).toBe(true);
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  read(name: string): string {
    return existsSync(this.path(name)) ? readFileSync(this.path(name), "utf8") : "";
  }

  /** Writes a shell script, which runs in the scratch folder with `$NODE` set. */
  script(name: string, body: string): void {
    writeFileSync(this.path(name), `#!/bin/sh\ncd '${this.folder}' || exit 9\n${body}\n`, { mode: 0o755 });
  }

  /** Starts an agent, which asks to join unless it has a certificate. */
  agent(name: string, options: string[], environment: Record<string, string> = {}): void {
    const paths = ["--data", this.path(name), "--ca-file", this.path("data/ca.pem"), "--tasks", this.path("tasks")];
    paths.push("--user-data", this.path(`${name}.user-data`), "--facts-dir", this.path(`${name}.facts`));
    const server = `--server=https://localhost:${this.fleetPort}`;
    this.launch("thenward-agent", name, [server, "--name", name, "--tethered", ...paths, ...options], {
      NODE: name,
      SITE: this.folder,
      ...environment,
    });
  }

  async stopAgent(name: string): Promise<void> {
    await Promise.all(this.processes.filter((child) => child.spawnargs.includes(name)).map(end));
  }

  issue(name: string, ...options: string[]): void {
    this.command("cert", "issue", name, "--out", this.path(name), ...options);
  }

  /** Stock Puppet, with its files in `NAME-puppet`, asks for a certificate and waits for it. */
  async bootstrapPuppet(name: string, ...options: string[]): Promise<string> {
    const ca = ["--server=localhost", `--serverport=${this.fleetPort}`, "--waitforcert=1", "--maxwaitforcert=90"];
    const words = ["ssl", "bootstrap", `--certname=${name}`, "--keylength=2048", ...ca, ...options];
    const env = { ...process.env, LAB_NODE_HOME: this.path(`${name}-puppet`) };
    return (await promisify(execFile)(`${ROOT}/scripts/lab/puppet`, words, { env })).stdout;
  }

  /** Connected agents that converge with the script `converge`. Each one's role is its name without the digits. */
  async nodes(...names: string[]): Promise<void> {
    for (const name of names) {
      this.issue(name);
      this.agent(name, [
        "--no-puppet",
        "--converge-command",
        this.path("converge"),
        `--fact=role=${name.replace(/\d+$/, "")}`,
      ]);
    }
    await this.untilOnline(names.length);
  }

  async untilOnline(count: number, timeout = 90_000): Promise<void> {
    await expect.poll(async () => (await this.api<{ online: number }>("overview")).online, { timeout }).toBe(count);
  }

  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- A test says what it expects of the JSON.
  async api<T = any>(path: string, method = "GET", body?: string): Promise<T> {
    const response = await fetch(`${this.url}/api/v1/${path}`, {
      method,
      body,
      headers: { authorization: `Bearer ${this.token}` },
    });
    const answer = await response.text();
    expect(response.ok, answer).toBe(true);
    return JSON.parse(answer || "null") as T;
  }

  /** Sends one of PuppetDB's commands, as a Puppet Server does. */
  async submit(
    command: string,
    version: number,
    payload: { certname: string; [field: string]: unknown },
  ): Promise<void> {
    const query = new URLSearchParams({ command, version: String(version), certname: payload.certname });
    await this.asCompiler(`cmd/v1?${query}`, payload);
  }

  /** Sends a node's facts and catalog, and gives what its collector finds between the two. */
  async compile(certname: string, resources: object[], collector?: unknown[]): Promise<unknown[]> {
    const stamp = { certname, environment: "production", producer: COMPILER, producer_timestamp: new Date() };
    await this.submit("replace_facts", 5, { ...stamp, values: {} });
    const query = new URLSearchParams({ query: JSON.stringify(collector) });
    const found = collector ? await this.asCompiler(`query/v4/resources?${query}`) : "[]";
    await this.submit("replace_catalog", 9, { ...stamp, version: "1", resources, edges: [] });
    return JSON.parse(found) as unknown[];
  }

  private async asCompiler(path: string, payload?: object): Promise<string> {
    if (!existsSync(this.path(COMPILER))) this.issue(COMPILER);
    const [ca, cert, key] = ["ca", "cert", "key"].map((name) => this.read(`${COMPILER}/${name}.pem`));
    const options = { method: payload ? "POST" : "GET", ca, cert, key };
    const sent = request(`https://localhost:${this.fleetPort}/pdb/${path}`, options).end(JSON.stringify(payload));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    const answer = await text(response);
    expect(response.statusCode, answer).toBe(200);
    return answer;
  }

  private command(...words: string[]): string {
    return execFileSync(join(BINARIES, "thenward"), [...words, "--data", this.path("data")], { encoding: "utf8" });
  }

  private launch(program: string, log: string, words: string[], environment: Record<string, string>): void {
    const output = openSync(this.path(`${log}.log`), "a");
    this.processes.push(
      spawn(join(BINARIES, program), words, {
        cwd: this.folder,
        stdio: ["pipe", output, output],
        env: { ...process.env, ...environment },
      }),
    );
  }
}
