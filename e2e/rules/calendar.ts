import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const ALWAYS = "00:00-24:00";

function putBlackout(site: Site, name: string, reason: string): Promise<unknown> {
  return site.api(`blackouts/${name}`, "PUT", JSON.stringify({ window: ALWAYS, reason }));
}

async function startConverge(site: Site): Promise<string> {
  return `/executions/${(await site.api("workflows/converge/executions", "POST")).id}`;
}

export const calendar: Area = {
  cases: {
    "save-blackout": {
      async arrange(site) {
        for (const name of ["sale", "audit"]) await putBlackout(site, name, "First");
        return "/calendar?edit=sale";
      },
      type: { reason: "Mine" },
      button: "Save",
      enter: "submits",
      other: "/calendar?edit=audit",
      meanwhile: (site) => putBlackout(site, "sale", "Theirs"),
      async expectDone(site) {
        expect(await site.api("blackouts/sale")).toEqual({ window: ALWAYS, reason: "Mine" });
      },
    },
    "delete-blackout": {
      arrange: async () => "/calendar",
      about: { name: "audit" },
      button: "Delete it",
      enter: "nothing",
      meanwhile: (site) => putBlackout(site, "audit", "Theirs"),
      async expectDone(site) {
        expect((await site.api("blackouts")).items).toMatchObject([{ name: "sale" }]);
      },
    },
    "override-blackouts": {
      async arrange(site) {
        site.script("converge", "exit 0");
        await site.nodes("web1");
        return startConverge(site);
      },
      type: { reason: "An outage" },
      button: "Override and go ahead",
      enter: "nothing",
      meanwhile: (site) => site.api("executions/1/cancel", "POST"),
      restore: startConverge,
      async expectDone(site) {
        const overridden = { state: "succeeded", blackout_override: { by: "ops", reason: "An outage" } };
        await expect.poll(() => site.api("executions/2")).toMatchObject(overridden);
      },
    },
    "keep-execution": {
      arrange: async () => "/executions/2",
      button: "Keep permanently",
      enter: "nothing",
      meanwhile: "Keeping an execution twice does no harm.",
      async expectDone(site) {
        expect((await site.api("executions/2")).kept_by).toBe("ops");
      },
    },
    "release-execution": {
      arrange: async () => "/executions/2",
      button: "Release it",
      enter: "nothing",
      meanwhile: "Releasing an execution twice does no harm.",
      async expectDone(site) {
        expect((await site.api("executions/2")).kept_by).toBeFalsy();
      },
    },
  },
};
