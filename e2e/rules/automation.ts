import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const TRIGGERS = "/automation";
const SUBSCRIPTIONS = "/automation/subscriptions";
const DESTINATIONS = "/automation/destinations";
const WAIT = "steps: { a: { wait: 1ms } }";

interface Listing<T> {
  items: T[];
  total: number;
}

async function expectAudited(site: Site, action: string, times: number): Promise<void> {
  expect((await site.api<Listing<object>>(`audit?action=${action}`)).total).toBe(times);
}

async function trigger(site: Site, workflow: string): Promise<{ state: string; pending: number } | undefined> {
  const all = await site.api<Listing<{ workflow: string; state: string; pending: number }>>("triggers");
  return all.items.find((it) => it.workflow === workflow);
}

/** Saves a workflow, and gives its trigger an event that the pause holds back. */
async function holdTrigger(site: Site, workflow: string): Promise<void> {
  await site.api(`workflows/${workflow}`, "PUT", `${WAIT}\ntriggers: { event: view.saved, debounce: 0 }`);
  await site.api(`views/${workflow}`, "PUT", "{}");
  await expect.poll(async () => (await trigger(site, workflow))?.pending).toBeGreaterThan(0);
}

/** Has the trigger of `caller` stopped, because the workflow that it runs is gone. */
async function stopTrigger(site: Site, rate: string): Promise<void> {
  const triggers = `triggers: { event: view.deleted, debounce: 1s, rate: ${rate} }`;
  await site.api("workflows/callee", "PUT", WAIT);
  await site.api("workflows/caller", "PUT", `steps: { a: { workflow: callee } }\n${triggers}`);
  await site.api("workflows/callee?force=true", "DELETE");
  await site.api("views/passing", "PUT", "{}");
  await site.api("views/passing", "DELETE");
  await expect.poll(async () => (await trigger(site, "caller"))?.state).toBe("stopped");
}

async function causePartition(site: Site, role: string): Promise<void> {
  const names = [1, 2, 3, 4].map((number) => role + number);
  await site.nodes(...names);
  await Promise.all(names.map((name) => site.stopAgent(name)));
  await expect.poll(async () => (await site.api<{ partition: object | null }>("automation")).partition).not.toBeNull();
}

async function exportFrom(site: Site, node: string, type: string): Promise<void> {
  await site.compile(node, [{ type, title: node, exported: true, tags: [], parameters: {} }]);
}

/** The destination is this server, which refuses a request that has no token. */
async function putDestination(site: Site, name: string, events: string[] = []): Promise<void> {
  await site.api(`destinations/${name}`, "PUT", JSON.stringify({ url: `${site.url}/api/v1/notices`, events }));
}

export const automation: Area = {
  config: '[presence]\ngrace = "3s"\n',
  cases: {
    "pause-automation": {
      arrange: async () => TRIGGERS,
      button: "Pause all automation",
      enter: "nothing",
      meanwhile: "It holds whatever there is, and pausing twice is pausing once",
      expectDone: (site) => expectAudited(site, "automation.paused", 1),
    },
    "resume-automation": {
      arrange: (site) => holdTrigger(site, "shown").then(() => TRIGGERS),
      button: "Discard them",
      enter: "nothing",
      meanwhile: (site) => holdTrigger(site, "unseen"),
      async expectDone(site) {
        await expectAudited(site, "automation.resumed", 1);
        expect((await trigger(site, "unseen"))?.pending).toBe(0);
        expect((await site.api<Listing<object>>("executions")).total).toBe(0);
      },
    },
    "resume-trigger": {
      arrange: (site) => stopTrigger(site, "5/h").then(() => TRIGGERS),
      button: "Discard them",
      enter: "nothing",
      meanwhile: (site) => stopTrigger(site, "6/h"),
      expectDone: (site) => expectAudited(site, "trigger.resumed", 1),
    },
    "subscribe-role": {
      async arrange(site) {
        await site.api("roles.yaml", "PUT", `{ lb: { match: "name = 'lb1'" }, web: { match: "name = 'web1'" } }`);
        await exportFrom(site, "web1", "Member");
        const ofOthers = ["not", ["=", "certname", "lb1"]];
        await site.compile("lb1", [], ["and", ["=", "type", "Member"], ["=", "exported", true], ofOthers]);
        return SUBSCRIPTIONS;
      },
      about: { role: "lb" },
      button: "off",
      enter: "nothing",
      meanwhile: "Each button names the setting that it makes, and leaves the rest of the role as it is stored",
      async expectDone(site) {
        const role = await site.api<{ definition: object }>("roles/lb");
        expect(role.definition).toMatchObject({ subscriptions: "off", match: "name = 'lb1'" });
        await expectAudited(site, "role.saved", 3);
      },
    },
    "draft-workflow": {
      arrange: async () => SUBSCRIPTIONS,
      type: { name: "drawn" },
      button: "Create",
      enter: "submits",
      meanwhile: (site) => site.api("workflows/drawn", "PUT", WAIT),
      restore: (site) => site.api("workflows/drawn", "DELETE"),
      async expectDone(site) {
        expect(JSON.stringify(await site.api("workflows/drawn"))).toContain('role = \\"lb\\"');
      },
    },
    "draft-trigger": {
      arrange: (site) => exportFrom(site, "db1", "Sshkey").then(() => SUBSCRIPTIONS),
      type: { role: "lb", name: "follow" },
      button: "Create the trigger",
      enter: "submits",
      meanwhile: (site) => site.api("workflows/follow", "PUT", WAIT),
      restore: (site) => site.api("workflows/follow", "DELETE"),
      async expectDone(site) {
        expect(JSON.stringify(await site.api("workflows/follow"))).toContain("Sshkey");
      },
    },
    "save-destination": {
      async arrange(site) {
        await putDestination(site, "chat", ["run.failed"]);
        await putDestination(site, "cmdb");
        return `${DESTINATIONS}?edit=chat`;
      },
      about: { name: "chat" },
      type: { events: "ca.*" },
      button: "Save",
      enter: "submits",
      other: `${DESTINATIONS}?edit=cmdb`,
      meanwhile: (site) => putDestination(site, "chat", ["run.changed"]),
      async expectDone(site) {
        const all = await site.api<Listing<{ events: string[] }>>("destinations");
        expect(all.items.map((it) => it.events)).toEqual([["ca.*"], []]);
        await expectAudited(site, "destination.saved", 4);
      },
    },
    "test-destination": {
      arrange: async () => DESTINATIONS,
      about: { name: "chat" },
      button: "Test",
      enter: "nothing",
      meanwhile: (site) => site.api("destinations/chat", "DELETE"),
      restore: (site) => putDestination(site, "chat"),
      expectDone: (site) => expectAudited(site, "destination.tested", 1),
    },
    "retry-delivery": {
      async arrange(site) {
        const state = async (): Promise<string> =>
          (await site.api<Listing<{ state: string }>>("deliveries")).items[0].state;
        await expect.poll(state).toBe("failed");
        return DESTINATIONS;
      },
      button: "Send now",
      enter: "nothing",
      meanwhile: "It names one delivery, whose request never changes",
      expectDone: (site) => expectAudited(site, "delivery.retried", 1),
    },
    "delete-destination": {
      arrange: async () => DESTINATIONS,
      about: { name: "chat" },
      button: "Delete it",
      enter: "nothing",
      meanwhile: (site) => putDestination(site, "chat", ["run.failed"]),
      async expectDone(site) {
        const all = await site.api<Listing<{ name: string }>>("destinations");
        expect(all.items.map((it) => it.name)).toEqual(["cmdb"]);
      },
    },
    "end-partition": {
      arrange: (site) => causePartition(site, "east").then(() => TRIGGERS),
      button: "End the partition",
      enter: "nothing",
      async meanwhile(site) {
        await site.api("partition/end", "POST");
        await causePartition(site, "west");
      },
      expectDone: (site) => expectAudited(site, "partition.ended", 2),
    },
  },
};
