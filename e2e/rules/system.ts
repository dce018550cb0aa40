import { expect } from "../support/test.js";
import type { Area } from "./case.js";

export const system: Area = {
  cases: {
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
    // These need a PuppetDB or a second server, and have no fields.
    "check-cut-over": { triedIn: "server/tests/it/following.rs" },
    "drain-server": { triedIn: "server/tests/it/servers/together.rs" },
    "resume-server": { triedIn: "server/tests/it/servers/together.rs" },
    // These are calls that only read.
    complete: { triedIn: "e2e/tests/fleet.spec.ts" },
    suggest: { triedIn: "e2e/tests/pages.spec.ts" },
  },
};
