import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { BINARIES, ROOT, type Site } from "./site.js";

/** The config that lets the machines call the server by the name that they know. */
export const MACHINES_CONFIG = '[server]\nnames = ["thenward.lab.test"]\n';

/** Debian nodes with systemd, from `scripts/lab/nodes`, on which the agent runs as its package installs it. */
export class Machines {
  private readonly forwarder = createServer((from) => {
    const to = connect(this.site.fleetPort, "127.0.0.1");
    for (const socket of [from, to]) socket.on("error", () => [from, to].forEach((side) => side.destroy()));
    from.pipe(to).pipe(from);
  });

  /** No other test may use `network`. */
  constructor(
    private readonly site: Site,
    private readonly network: number,
    private readonly names: string[],
  ) {}

  /** The path on this machine of a file in the nodes' /share. */
  shared(name: string): string {
    return this.site.path(`machines/share/${name}`);
  }

  up(): void {
    this.command("up", String(this.network), ...this.names);
    this.forwarder.listen(this.site.fleetPort, `198.18.${this.network}.1`);
  }

  down(): void {
    this.forwarder.close();
    this.command("down");
  }

  run(name: string, script: string): string {
    return this.command("run", name, script);
  }

  /** Each node's role is its name without the digits. */
  async installAgents(): Promise<void> {
    copyFileSync(join(BINARIES, "thenward-agent"), this.shared("thenward-agent"));
    copyFileSync(`${ROOT}/packaging/thenward-agent.service`, this.shared("thenward-agent.service"));
    for (const name of this.names) {
      this.site.issue(name);
      cpSync(this.site.path(name), this.shared(name), { recursive: true });
      const variables = [
        `SERVER=https://thenward.lab.test:${this.site.fleetPort}`,
        "CA_FILE=/var/lib/thenward-agent/ca.pem",
        `NAME=${name}`,
        `OPTIONS=--no-puppet --fact role=${name.replace(/\d+$/, "")}`,
      ];
      this.run(
        name,
        `cp -a /share/${name} /var/lib/thenward-agent
        ln -s /share/thenward-agent /usr/bin
        cp /share/thenward-agent.service /etc/systemd/system
        mkdir /etc/thenward-agent
        printf 'THENWARD_AGENT_%s\\n' '${variables.join("' '")}' >/etc/thenward-agent/environment
        systemctl enable --quiet --now thenward-agent`,
      );
    }
    await this.site.untilOnline(this.names.length);
  }

  private command(command: string, ...words: string[]): string {
    const folder = this.site.path("machines");
    return execFileSync(`${ROOT}/scripts/lab/nodes`, [command, folder, ...words], { encoding: "utf8" });
  }
}
