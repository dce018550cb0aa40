import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const waiting = (length: string) => `steps:\n  pause:\n    wait: ${length}\n`;
const save = (site: Site, name: string, length: string) => site.api(`workflows/${name}`, "PUT", waiting(length));

async function names(site: Site): Promise<string[]> {
  return (await site.api<{ items: { name: string }[] }>("workflows")).items.map(({ name }) => name);
}

async function arrange(site: Site, name: string): Promise<string> {
  await save(site, name, "1s");
  return `/workflows/${name}`;
}

export const workflows: Area = {
  cases: {
    "name-workflow": {
      arrange: () => Promise.resolve("/workflows"),
      type: { name: "fresh" },
      button: "New workflow",
      enter: "submits",
      meanwhile: (site) => save(site, "fresh", "1s"),
      restore: (site) => site.api("workflows/fresh", "DELETE"),
      // It only opens the editor.
      expectDone: async (site) => expect(await names(site)).not.toContain("fresh"),
    },
    "save-workflow": {
      async arrange(site) {
        await save(site, "sibling", "1s");
        return arrange(site, "plain");
      },
      withoutEditor: true,
      type: { source: waiting("5s") },
      button: "Save",
      enter: "nothing",
      other: "/workflows/sibling",
      meanwhile: (site) => save(site, "plain", "2s"),
      async expectDone(site) {
        expect(await site.api("workflows/plain")).toMatchObject({ steps: { pause: { wait: "5s" } } });
        expect(await site.api("workflows/plain/versions")).toMatchObject({ total: 3 });
      },
    },
    "rename-workflow": {
      arrange: (site) => arrange(site, "before"),
      type: { to: "after" },
      button: "Rename it",
      enter: "submits",
      meanwhile: (site) => save(site, "before", "2s"),
      async expectDone(site) {
        expect((await names(site)).filter((name) => ["before", "after"].includes(name))).toEqual(["after"]);
      },
    },
    "duplicate-workflow": {
      arrange: (site) => arrange(site, "original"),
      type: { to: "copy" },
      button: "Duplicate it",
      enter: "submits",
      meanwhile: (site) => save(site, "original", "2s"),
      expectDone: async (site) => expect(await site.api("workflows/copy/versions")).toMatchObject({ total: 1 }),
    },
    "restore-workflow": {
      async arrange(site) {
        await save(site, "restored", "1s");
        await save(site, "restored", "2s");
        return "/workflows/restored/history?version=1";
      },
      button: "Restore this version",
      enter: "nothing",
      meanwhile: (site) => save(site, "restored", "3s"),
      async expectDone(site) {
        expect(await site.api("workflows/restored")).toMatchObject({ steps: { pause: { wait: "1s" } } });
        expect(await site.api("workflows/restored/versions")).toMatchObject({ total: 4 });
      },
    },
    "delete-workflow": {
      arrange: (site) => arrange(site, "unwanted"),
      button: "Delete it",
      enter: "nothing",
      meanwhile: (site) => save(site, "unwanted", "2s"),
      expectDone: async (site) => expect(await names(site)).not.toContain("unwanted"),
    },
    // These are the editor's calls, which send no form.
    "revise-workflow": { triedIn: "e2e/tests/editor.spec.ts" },
    "store-workflow": { triedIn: "e2e/tests/editor.spec.ts" },
    "match-nodes": { triedIn: "e2e/tests/editor.spec.ts" },
    "try-triggers": { triedIn: "e2e/tests/automation.spec.ts" },
  },
};
