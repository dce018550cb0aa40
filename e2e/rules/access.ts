import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const PASSWORD = "another one, longer";

const putUser = (site: Site, name: string, access: string) =>
  site.api(`users/${name}`, "PUT", JSON.stringify({ access }));

async function timesAudited(site: Site, action: string): Promise<number> {
  return (await site.api(`audit?action=${action}`)).total;
}

/** Gives a user a new link for choosing a password, and returns its address on the site. */
async function newLink(site: Site, name: string): Promise<string> {
  const { link } = await site.api<{ link: string }>(`users/${name}/reset`, "POST");
  return link.replace(site.url, "");
}

async function timesSignedIn(site: Site, name: string): Promise<number> {
  const { items } = await site.api<{ items: { message: string }[] }>("audit?action=session.started");
  return items.filter(({ message }) => message.startsWith(`${name} `)).length;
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
      meanwhile: "A token's rights never change. server/tests/it/pages/owners.rs changes what an account owns.",
      expectDone: async (site) =>
        expect((await site.api("tokens")).items).toMatchObject([{ state: "revoked" }, { state: "active" }]),
    },
    "hand-over": {
      arrange: async (site) => {
        await site.api("service-accounts/platform", "PUT", '{ "access": "admin" }');
        await site.api("chef-tokens", "POST", "{}");
        return "/access/owners";
      },
      type: { ticked: "Tick Chef token #1 (shared)", to: "platform" },
      button: "Hand over what is ticked",
      enter: "nothing",
      meanwhile: (site) => putUser(site, "platform", "viewer"),
      restore: (site) => putUser(site, "platform", "admin"),
      expectDone: async (site) => expect(await timesAudited(site, "owner.changed")).toBe(1),
    },
    "change-password": {
      arrange: async () => "/account",
      type: { current: "correct horse battery", password: PASSWORD, repeat: PASSWORD },
      button: "Change the password",
      enter: "submits",
      meanwhile: "A change of the password elsewhere ends this session.",
      expectDone: async (site) => expect(await timesAudited(site, "user.password_changed")).toBe(1),
    },
    // The cases from here on end the admin's session, so they come last.
    "sign-out": {
      arrange: async () => "/account",
      isPublic: true,
      button: "Sign out",
      enter: "nothing",
      meanwhile: "It shows no record.",
      expectDone: async (site) => expect(await timesAudited(site, "session.ended")).toBe(1),
    },
    "sign-in": {
      arrange: async () => "/sign-in",
      isPublic: true,
      type: { name: "ops", password: PASSWORD },
      button: "Sign in",
      enter: "submits",
      meanwhile: "It shows no record.",
      // The first time was when the admin was created.
      expectDone: async (site) => expect(await timesSignedIn(site, "ops")).toBe(2),
    },
    "choose-password": {
      arrange: (site) => newLink(site, "cem"),
      isPublic: true,
      type: { password: PASSWORD, repeat: PASSWORD },
      button: "Sign in",
      enter: "submits",
      meanwhile: (site) => newLink(site, "cem"),
      restore: (site) => newLink(site, "cem"),
      expectDone: async (site) => expect(await timesSignedIn(site, "cem")).toBe(1),
    },
    // These forms need a server that has been restored from a backup.
    "use-restore-link": { triedIn: "server/tests/it/restore.rs" },
    "decide-suspended": { triedIn: "server/tests/it/restore.rs" },
    "declare-no-crl": { triedIn: "server/tests/it/restore.rs" },
    "present-crl": { triedIn: "server/tests/it/restore.rs" },
    // This form exists only until the server has the admin that the suite needs.
    "create-first-admin": { triedIn: "server/tests/it/pages/access.rs" },
  },
};
