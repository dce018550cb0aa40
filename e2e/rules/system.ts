import { writeFileSync } from "node:fs";
import { COMPILER, type Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

/** Has the server follow its own PuppetDB API, which is enough for the page to offer the cut-over check. */
async function followItself(site: Site): Promise<void> {
  await site.compile("web1", []);
  const files = ["ca", "cert", "key"].map((name) => `${name}_file = "${site.path(`${COMPILER}/${name}.pem`)}"`);
  const lines = ["[puppetdb]", `url = "https://localhost:${site.fleetPort}"`, ...files];
  await site.restartServer(async () => writeFileSync(site.path("config.toml"), lines.join("\n")));
}

export const system: Area = {
  cases: {
    "make-connection-token": {
      arrange: async () => "/sources",
      button: "Connect a Puppet Server",
      enter: "nothing",
      meanwhile: "A new token replaces any earlier one.",
      expectDone: async (site) => expect((await site.api("audit?search=connecting")).items).toHaveLength(1),
    },
    "make-chef-token": {
      arrange: async () => "/sources",
      type: { node: "web1" },
      button: "Make a token",
      enter: "submits",
      meanwhile: "A node may have several tokens.",
      expectDone: async (site) => expect((await site.api("sources")).chef_tokens).toMatchObject([{ node: "web1" }]),
    },
    "delete-chef-token": {
      arrange: async () => "/sources",
      button: "Delete the token",
      enter: "nothing",
      meanwhile: "A token never changes, and its id is not used again.",
      expectDone: async (site) => expect((await site.api("sources")).chef_tokens).toEqual([]),
    },
    "check-cut-over": {
      arrange: (site) => followItself(site).then(() => "/sources"),
      button: "Compare now",
      enter: "nothing",
      meanwhile: "It compares what both sides have at that moment, and changes neither.",
      expectDone: async (site) => expect((await site.api("events?type=source.checked")).items).toHaveLength(1),
    },
    // These need a second server, and so PostgreSQL. They have no fields.
    "drain-server": { triedIn: "server/tests/it/servers/together.rs" },
    "resume-server": { triedIn: "server/tests/it/servers/together.rs" },
    // These are calls that only read.
    complete: { triedIn: "e2e/tests/fleet.spec.ts" },
    "complete-query": { triedIn: "e2e/tests/fleet.spec.ts" },
    suggest: { triedIn: "e2e/tests/pages.spec.ts" },
  },
};
