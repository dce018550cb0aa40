import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Page } from "@playwright/test";
import { ROOT, type Site } from "./site.js";
import { expect } from "./test.js";

type Facts = Record<string, string>;

/** `tomcat001`, `tomcat002` and so on. */
export function numbered(role: string, count: number, first = 1): string[] {
  return Array.from({ length: count }, (_, index) => role + String(first + index).padStart(3, "0"));
}

export function roleOf(name: string): string {
  return name.replace(/\d+$/, "");
}

/** Real agents, on which converges, services, patches, reboots and tasks are scripts that write to one log. */
export class Fleet {
  private online = 0;

  constructor(readonly site: Site) {
    const act = (what: string): string => `echo "$NODE ${what}" >>log; test ! -e "$NODE.${what}.broken"`;
    for (const task of ["drain", "undrain", "health"]) site.script(`tasks/${task}`, act(task));
    site.script("converge", act("converge"));
    site.script("reboot", `echo $$ >"$NODE.boot"; ${act("reboot")}`);
    site.script("service", `[ "$2" = status ] && exec test ! -e "$NODE.down"; ${act("$2")}`);
  }

  /** Each one's role is its name without the digits, and comes from its token. */
  async enrol(names: string[], facts: (name: string, index: number) => Facts = () => ({})): Promise<void> {
    for (const [index, name] of names.entries()) {
      this.boot(name, await this.token({ role: roleOf(name) }), facts(name, index));
      if (index % 25 === 24) await this.untilOnline();
    }
    await this.untilOnline();
  }

  /** Stock Puppet enrols with a token, and our agent then uses its certificate. */
  async enrolPuppet(name: string): Promise<void> {
    await this.askAsPuppet(name, await this.token({ role: roleOf(name) }));
    this.site.agent(name, ["--puppet", `${ROOT}/scripts/lab/puppet`], {
      LAB_NODE_HOME: this.site.path(`${name}-puppet`),
      RUBYLIB: `${ROOT}/scripts/lab/facter`,
    });
    this.online += 1;
  }

  /** Gives what stock Puppet printed by the time that its request was signed. */
  askAsPuppet(name: string, token: string, ...options: string[]): Promise<string> {
    mkdirSync(this.site.path(`${name}-puppet/conf`), { recursive: true });
    const attributes = `custom_attributes: { challengePassword: ${token} }`;
    writeFileSync(this.site.path(`${name}-puppet/conf/csr_attributes.yaml`), attributes);
    return this.site.bootstrapPuppet(name, ...options);
  }

  async token(wishes: object): Promise<string> {
    return (await this.site.api<{ token: string }>("enrolment-tokens", "POST", JSON.stringify(wishes))).token;
  }

  boot(name: string, token: string, facts: Facts = {}): void {
    const { site } = this;
    writeFileSync(site.path(`${name}.boot`), "first");
    site.agent(name, [
      "--no-puppet",
      `--token=${token}`,
      `--patching-overrides=${ROOT}/server/tests/fixtures/patching.sh`,
      `--boot-id-file=${site.path(`${name}.boot`)}`,
      ...["converge", "service", "reboot"].map((script) => `--${script}-command=${site.path(script)}`),
      ...Object.entries(facts).map(([key, value]) => `--fact=${key}=${value}`),
    ]);
    this.online += 1;
  }

  async untilOnline(): Promise<void> {
    await this.site.untilOnline(this.online);
  }

  /** The nodes that have done `what`, in order. */
  did(what: string): string[] {
    const lines = this.site.read("log").split("\n");
    return lines.filter((line) => line.endsWith(` ${what}`)).map((line) => line.split(" ")[0]);
  }

  /** Saves a file of `examples/`. */
  async example(name: string, adapt: (text: string) => string = (text) => text): Promise<void> {
    await this.site.api(`workflows/${name}`, "PUT", adapt(readFileSync(`${ROOT}/examples/${name}.yaml`, "utf8")));
  }

  /** A run by Puppet's own schedule, as its compiler reports it. */
  async report(certname: string, minutesAgo: number, fields: object = {}): Promise<void> {
    const at = new Date(Date.now() - minutesAgo * 60_000).toISOString();
    const quiet = {
      ...{ certname, environment: "production", producer: "compiler1", transaction_uuid: `${certname}-${at}` },
      ...{ start_time: at, end_time: at, producer_timestamp: at, status: "unchanged", noop: false },
      ...{ cached_catalog_status: "not_used", configuration_version: "good", puppet_version: "7.23.0" },
      ...{ report_format: 12, resources: [], logs: [], metrics: [] },
    };
    await this.site.submit("store_report", 8, { ...quiet, ...fields });
  }
}

/** The rows of the CSV file behind a link, without its headings. */
export async function download(page: Page, link: string): Promise<string[]> {
  const [file] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: link, exact: true }).click(),
  ]);
  return readFileSync(await file.path(), "utf8")
    .trim()
    .split("\n")
    .slice(1);
}

/** From the Nodes page to the preview of a workflow on the nodes of a selector. */
export async function previewOn(page: Page, selector: string | null, workflow: string): Promise<void> {
  if (selector) {
    await page.getByRole("navigation").getByRole("link", { name: "Nodes" }).click();
    await filter(page, selector);
  }
  await page.getByLabel("Workflow", { exact: true }).selectOption(workflow);
  await page.getByRole("button", { name: /^Preview on all/ }).click();
  await expect(page.getByRole("heading", { name: `Run ${workflow}` })).toBeVisible();
}

export async function filter(page: Page, selector: string): Promise<void> {
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Nodes");
  await page.getByLabel("Selector").fill(selector);
  await page.keyboard.press("Enter");
  await expect(page.locator("input[type=hidden][name=q]").last()).toHaveValue(selector);
}

export async function start(page: Page): Promise<void> {
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expect(page).toHaveURL(/executions/);
}
