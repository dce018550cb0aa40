import { CLOUD, freePort, type Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const WAIT = { timeout: 60_000 };

const group = (role: string, max: number): string => `role: ${role}\nprovider: lab\nmax: ${max} # The quota.\n`;
const check = (port: number): string => `nodes: role = "none"\ncheck: { tcp: ${port} } # The port.\n`;

async function names(site: Site, list: string): Promise<string[]> {
  return (await site.api<{ items: { name: string }[] }>(list)).items.map(({ name }) => name);
}

async function eventCount(site: Site, type: string): Promise<number> {
  return (await site.api<{ items: unknown[] }>(`events?type=${type}`)).items.length;
}

async function putHost(site: Site, name: string): Promise<void> {
  await site.api(`hosts/${name}`, "PUT", JSON.stringify({ address: `127.0.0.1:${await freePort()}` }));
}

/** Waits until the group `web` is at rest with so many machines. */
async function untilSize(site: Site, size: number): Promise<void> {
  const atRest = { size, status: expect.stringContaining("at its wanted size") };
  await expect.poll(() => site.api("groups/web"), WAIT).toMatchObject(atRest);
}

/** Refuses the repair that the check `closed` asks for, which uses up its budget. */
async function stopHealing(site: Site): Promise<void> {
  const running = async () => (await site.api("executions?workflow=heal-closed&state=running")).items;
  await expect.poll(running, WAIT).toHaveLength(1);
  await site.api(`executions/${(await running())[0].id}/steps/approve/refuse`, "POST");
  await expect.poll(() => site.api("checks/closed"), WAIT).toMatchObject({ is_stopped: true });
}

export const machines: Area = {
  config: CLOUD,
  cases: {
    "resume-healing": {
      async arrange(site) {
        site.furnishCloud();
        await site.nodes("app1");
        const heal = { ladder: ["converge", "converge"], budget: 1, approval: true };
        const closed = { nodes: 'name = "app1"', check: { tcp: await freePort() }, interval: "1s", fails: 1, heal };
        await site.api("checks/closed", "PUT", JSON.stringify(closed));
        await stopHealing(site);
        return "/machines/checks";
      },
      button: "Resume healing",
      enter: "nothing",
      meanwhile: (site) => site.api("checks/closed/resume", "POST"),
      restore: stopHealing,
      // One is the second tab's.
      expectDone: async (site) => expect(await eventCount(site, "healing.resumed")).toBe(2),
    },
    "save-check-settings": {
      async arrange(site) {
        await site.api("checks/one", "PUT", check(81));
        await site.api("checks/two", "PUT", check(82));
        return "/machines/checks?check=one";
      },
      type: { interval: "10s" },
      button: "Save",
      enter: "submits",
      other: "/machines/checks?check=two",
      meanwhile: (site) => site.api("checks/one", "PUT", check(83)),
      expectDone: async (site) => expect((await site.api("checks/one")).source).toBe(`${check(83)}interval: 10s\n`),
    },
    "save-check": {
      arrange: async () => "/machines/checks?check=one&view=yaml",
      type: { source: check(84) },
      button: "Save",
      enter: "submits",
      other: "/machines/checks?check=two&view=yaml",
      meanwhile: (site) => site.api("checks/one", "PUT", check(85)),
      expectDone: async (site) => expect((await site.api("checks/one")).source).toBe(check(84)),
    },
    "delete-check": {
      arrange: async () => "/machines/checks",
      about: { name: "one" },
      button: "Delete it",
      enter: "nothing",
      meanwhile: (site) => site.api("checks/one", "PUT", check(86)),
      expectDone: async (site) => expect(await names(site, "checks")).toEqual(["closed", "two"]),
    },
    "new-group": {
      arrange: async () => "/groups",
      type: { new: "web" },
      button: "New group",
      enter: "submits",
      meanwhile: (site) => site.api("groups/web", "PUT", group("web", 2)),
      restore: (site) => site.api("groups/web", "DELETE"),
      expectDone: async (site) => expect(await names(site, "groups")).toEqual([]),
    },
    "save-group-settings": {
      async arrange(site) {
        await site.api("groups/web", "PUT", group("web", 2));
        await site.api("groups/db", "PUT", group("db", 2));
        return "/groups/web";
      },
      type: { max: "4" },
      button: "Save",
      enter: "previews",
      other: "/groups/db",
      meanwhile: (site) => site.api("groups/web", "PUT", group("web", 9)),
      expectDone: async (site) => expect((await site.api("groups/web")).source).toBe(group("web", 4)),
    },
    "save-group": {
      arrange: async () => "/groups/web?view=yaml",
      type: { source: group("web", 3) },
      button: "Save",
      enter: "nothing",
      other: "/groups/db?view=yaml",
      meanwhile: (site) => site.api("groups/web", "PUT", group("web", 9)),
      expectDone: async (site) => expect((await site.api("groups/web")).source).toBe(group("web", 3)),
    },
    "resize-group": {
      async arrange(site) {
        await site.api("groups/web/wanted", "PUT", '{"wanted": 2}');
        await untilSize(site, 2);
        return "/groups/web";
      },
      type: { wanted: "1" },
      button: "Set the size",
      confirm: "Set the size, and destroy",
      enter: "previews",
      other: "/groups/db",
      meanwhile: (site) => site.api("groups/web/wanted", "PUT", '{"wanted": 3}'),
      restore: (site) => untilSize(site, 3),
      async expectDone(site) {
        await untilSize(site, 1);
        expect(await eventCount(site, "group.resized")).toBe(3);
      },
    },
    "delete-group": {
      arrange: async () => "/groups/web",
      button: "Delete it",
      enter: "nothing",
      meanwhile: (site) => site.api("groups/web", "PUT", group("web", 5)),
      async expectDone(site) {
        expect(await names(site, "groups")).toEqual(["db"]);
        expect(await names(site, "machines?state=ready")).toHaveLength(1);
      },
    },
    "destroy-machine": {
      arrange: async () => "/machines",
      button: "Destroy it",
      enter: "nothing",
      meanwhile: "A machine's name is never used again, and nothing about it can be edited.",
      expectDone: async (site) => expect(await names(site, "machines?state=ready")).toEqual([]),
    },
    "save-host": {
      async arrange(site) {
        await putHost(site, "db1");
        await putHost(site, "db2");
        return "/machines/hosts?host=db1";
      },
      type: { role: "mysql" },
      button: "Save",
      enter: "submits",
      other: "/machines/hosts?host=db2",
      meanwhile: (site) => putHost(site, "db1"),
      expectDone: async (site) => expect(await site.api("hosts/db1")).toMatchObject({ role: "mysql" }),
    },
    "delete-host": {
      arrange: async () => "/machines/hosts",
      about: { name: "db1" },
      button: "Remove it",
      enter: "nothing",
      meanwhile: (site) => putHost(site, "db1"),
      expectDone: async (site) => expect(await names(site, "hosts")).toEqual(["db2"]),
    },
    // Its button appears only once a real sshd has shown another key.
    "forget-host-key": { triedIn: "server/tests/it/pages/machines.rs" },
  },
};
