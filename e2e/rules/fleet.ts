import { expect } from "@playwright/test";
import { Fleet } from "../support/fleet.js";
import type { Site } from "../support/site.js";
import type { Area } from "./case.js";

/** Puts a record through the API. */
function put(site: Site, path: string, record: object): Promise<unknown> {
  return site.api(path, "PUT", JSON.stringify(record));
}

/** Makes nodes that have sent facts and an empty catalog. */
async function addNodes(site: Site, ...names: string[]): Promise<void> {
  for (const name of names) await site.compile(name, []);
}

/** Asserts how many events of one kind mention a name. */
async function expectEvents(site: Site, kind: string, name: string, count: number): Promise<void> {
  const { items } = await site.api<{ items: { message: string }[] }>(`events?type=${kind}`);
  expect(items.filter((event) => event.message.includes(name))).toHaveLength(count);
}

/** Asserts that a form which only leads to another page has started nothing. */
async function expectNoExecution(site: Site): Promise<void> {
  expect((await site.api("executions")).total).toBe(0);
}

export const fleet: Area = {
  cases: {
    "add-column": {
      arrange: (site) => addNodes(site, "web1", "web2").then(() => "/nodes"),
      type: { add: "os.family" },
      button: "Add column",
      enter: "submits",
      meanwhile: "It only changes the page's address",
      expectDone: async (site) => expect((await site.api("views")).total).toBe(0),
    },
    "act-on-nodes": {
      arrange: async () => "/nodes",
      type: { ticked: "web2" },
      button: "Preview on the ticked nodes",
      enter: "nothing",
      meanwhile: "It leads to a preview of the ticked names, and starts nothing",
      expectDone: expectNoExecution,
    },
    "save-view": {
      arrange: async () => "/nodes?q=web",
      type: { name: "Web" },
      button: "Save",
      enter: "submits",
      other: "/nodes?q=db",
      meanwhile: (site) => put(site, "views/Web", { q: "other" }),
      restore: (site) => site.api("views/Web", "DELETE"),
      async expectDone(site) {
        expect(await site.api("views/Web")).toMatchObject({ q: "web" });
        await expectEvents(site, "view.saved", "Web", 2);
      },
    },
    "delete-view": {
      arrange: (site) => put(site, "views/Old", { q: "old" }).then(() => "/nodes?q=old"),
      button: "Delete the view",
      enter: "nothing",
      meanwhile: (site) => put(site, "views/Old", { q: "new" }),
      restore: async () => "/nodes?q=new",
      expectDone: (site) => expectEvents(site, "view.deleted", "Old", 1),
    },
    "compare-runs": {
      async arrange(site) {
        for (const minutesAgo of [20, 10]) await new Fleet(site).report("web1", minutesAgo, { status: "changed" });
        return "/nodes/web1";
      },
      ticksAll: true,
      button: "Compare the ticked runs",
      enter: "nothing",
      meanwhile: "It only leads to the two ticked runs, and a run never changes",
      expectDone: expectNoExecution,
    },
    "name-role": {
      arrange: async () => "/roles",
      type: { name: "cache" },
      button: "New role",
      enter: "submits",
      meanwhile: (site) => put(site, "roles/cache", {}),
      restore: (site) => site.api("roles/cache", "DELETE"),
      expectDone: (site) => expectEvents(site, "role.saved", "cache", 1),
    },
    "save-role": {
      arrange: (site) => put(site, "roles/front", { classes: ["nginx"] }).then(() => "/roles/front"),
      type: { "fields[match]": 'name ~ "^web"', "fields[description]": "The front", "fields[protected]": "true" },
      button: "Save",
      confirm: "Save and move 2 nodes",
      enter: "previews",
      other: "/roles/base",
      meanwhile: (site) => put(site, "roles/front", { classes: ["nginx"], description: "Another's words" }),
      async expectDone(site) {
        const definition = {
          description: "The front",
          match: 'name ~ "^web"',
          protected: true,
          classes: { nginx: {} },
        };
        expect((await site.api("roles/front")).definition).toEqual(definition);
        await expectEvents(site, "role.saved", "front", 3);
      },
    },
    "import-roles": {
      arrange: (site) => put(site, "roles/db", { classes: ["mysql"] }).then(() => "/roles"),
      type: { yaml: "db: { classes: [postgresql] }" },
      button: "Import",
      confirm: "Import anyway",
      enter: "nothing",
      meanwhile: (site) => put(site, "roles/db", { classes: ["mariadb"] }),
      async expectDone(site) {
        expect((await site.api("roles/db")).definition).toEqual({ classes: { postgresql: {} } });
        await expectEvents(site, "role.saved", "db", 3);
      },
    },
    "pin-node": {
      arrange: async () => "/nodes/web1",
      type: { role: "db" },
      button: "Save the pin",
      enter: "submits",
      other: "/nodes/web2",
      meanwhile: (site) => put(site, "nodes/web1/pin", { role: "front" }),
      async expectDone(site) {
        expect(await site.api("nodes/web1/pin")).toEqual({ role: "db" });
        await expectEvents(site, "node.pinned", "pinned to db", 1);
      },
    },
    "delete-role": {
      arrange: async () => "/roles/front",
      button: "Delete the role",
      confirm: "Delete anyway",
      enter: "nothing",
      meanwhile: (site) => addNodes(site, "web3"),
      expectDone: (site) => expectEvents(site, "role.deleted", "front", 1),
    },
    "save-query": {
      arrange: async () => "/query?query=nodes{}",
      type: { name: "All" },
      button: "Save",
      enter: "submits",
      other: "/query?query=facts{}",
      meanwhile: (site) => put(site, "queries/All", { query: "edges{}" }),
      restore: (site) => site.api("queries/All", "DELETE"),
      async expectDone(site) {
        expect(await site.api("queries/All")).toMatchObject({ query: "nodes{}" });
        await expectEvents(site, "query.saved", "All", 2);
      },
    },
    "delete-query": {
      arrange: (site) => put(site, "queries/Old", { query: "edges{}" }).then(() => "/query?query=edges{}"),
      button: "Delete the query",
      enter: "nothing",
      meanwhile: (site) => put(site, "queries/Old", { query: "events{}" }),
      restore: async () => "/query?query=events{}",
      expectDone: (site) => expectEvents(site, "query.deleted", "Old", 1),
    },
    "name-trait": {
      arrange: async () => "/traits",
      type: { name: "ams" },
      button: "New trait",
      enter: "submits",
      meanwhile: (site) => put(site, "traits/ams", { match: "name = 'none'" }),
      restore: (site) => site.api("traits/ams", "DELETE"),
      expectDone: (site) => expectEvents(site, "trait.saved", "ams", 1),
    },
    "save-trait": {
      async arrange(site) {
        for (const name of ["pci", "fra"]) await put(site, `traits/${name}`, { match: "name = 'none'" });
        return "/traits/pci";
      },
      type: { "fields[match]": 'name = "web1"' },
      button: "Save",
      confirm: "Save and move 1 node",
      enter: "previews",
      other: "/traits/fra",
      meanwhile: (site) => put(site, "traits/pci", { match: "name = 'other'" }),
      async expectDone(site) {
        expect(await site.api("traits/pci")).toEqual({ match: 'name = "web1"' });
        await expectEvents(site, "trait.saved", "pci", 3);
      },
    },
    "delete-trait": {
      arrange: async () => "/traits/pci",
      button: "Delete the trait",
      confirm: "Delete anyway",
      enter: "nothing",
      meanwhile: (site) => put(site, "traits/pci", { match: "name ~ '1'" }),
      expectDone: (site) => expectEvents(site, "trait.deleted", "pci", 1),
    },
    "decommission-node": {
      arrange: async () => "/nodes/web2/decommission",
      type: { reason: "Sold" },
      button: "Decommission",
      enter: "nothing",
      other: "/nodes/web1/decommission",
      meanwhile: (site) => site.compile("web2", [{ type: "Member", title: "web2", exported: true, tags: [] }]),
      async expectDone(site) {
        expect((await site.api("nodes/web2")).tombstone).toMatchObject({ reason: "Sold" });
        await expectEvents(site, "node.decommissioned", "web2", 1);
      },
    },
  },
};
