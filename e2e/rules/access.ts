import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const putUser = (site: Site, name: string, access: string) =>
  site.api(`users/${name}`, "PUT", JSON.stringify({ access }));

async function timesAudited(site: Site, action: string): Promise<number> {
  return (await site.api(`audit?action=${action}`)).total;
}

export const access: Area = {
  cases: {
    "save-user": {
      arrange: async (site) => {
        for (const name of ["ann", "bob", "cem"]) await putUser(site, name, "viewer");
        return "/access?user=ann";
      },
      type: { access: "operator", workflows: "converge" },
      button: "Save",
      enter: "submits",
      other: "/access?user=bob",
      meanwhile: (site) => putUser(site, "ann", "signer"),
      expectDone: async (site) =>
        expect((await site.api("users/ann")).rights).toMatchObject({ access: "operator", workflows: ["converge"] }),
    },
    "reset-user": {
      arrange: async () => "/access",
      about: { name: "ann" },
      button: "Reset the password",
      enter: "nothing",
      meanwhile: (site) => site.api("users/ann", "DELETE"),
      restore: (site) => putUser(site, "ann", "viewer"),
      expectDone: async (site) => expect(await timesAudited(site, "user.reset")).toBe(1),
    },
    "remove-user": {
      arrange: async () => "/access",
      about: { name: "bob" },
      button: "Remove the user",
      enter: "nothing",
      meanwhile: (site) => putUser(site, "bob", "admin"),
      expectDone: async (site) =>
        expect((await site.api("users")).items).toMatchObject([{ name: "ann" }, { name: "cem" }, { name: "ops" }]),
    },
    "make-token": {
      arrange: async () => "/access/tokens",
      type: { name: "ci" },
      button: "Make a token",
      enter: "submits",
      meanwhile: (site) => putUser(site, "ci", "viewer"),
      restore: (site) => site.api("users/ci", "DELETE"),
      expectDone: async (site) =>
        expect((await site.api("tokens")).items).toMatchObject([{ name: "ci" }, { name: "test" }]),
    },
    "revoke-token": {
      arrange: async () => "/access/tokens",
      about: { id: "2" },
      button: "Revoke the token",
      enter: "nothing",
      meanwhile: "A token never changes, and its id is not used again.",
      expectDone: async (site) =>
        expect((await site.api("tokens")).items).toMatchObject([{ state: "revoked" }, { state: "active" }]),
    },
    // No draft keeps a password, and these begin or end the session that the suite needs.
    "change-password": { triedIn: "e2e/tests/access.spec.ts" },
    "choose-password": { triedIn: "e2e/tests/access.spec.ts" },
    "sign-in": { triedIn: "e2e/tests/access.spec.ts" },
    "sign-out": { triedIn: "e2e/tests/access.spec.ts" },
    "create-first-admin": { triedIn: "server/tests/it/pages/access.rs" },
  },
};
