import { execFileSync } from "node:child_process";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

/** Sends a certificate request with a new key for each name. */
export async function ask(site: Site, ...names: string[]): Promise<void> {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", site.path("request.key")];
  for (const name of names) {
    const pem = execFileSync("openssl", ["req", "-new", ...key, "-subj", `/CN=${name}`], { stdio: "pipe" });
    const url = `https://localhost:${site.fleetPort}/puppet-ca/v1/certificate_request/${name}`;
    const sent = request(url, { method: "PUT", ca: site.read("data/ca.pem") }).end(pem);
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    expect(response.resume().statusCode).toBe(200);
  }
}

/** Puts a request with another key in the place of each one that is waiting. */
async function askAgain(site: Site, ...names: string[]): Promise<void> {
  for (const name of names) await site.api(`certificates/${name}/reject`, "POST");
  await ask(site, ...names);
}

async function namesThatAre(site: Site, state: string): Promise<string[]> {
  const { items } = await site.api<{ items: { name: string }[] }>(`certificates?state=${state}`);
  return items.map(({ name }) => name).sort();
}

const putImage = (site: Site, name: string, image: object) => site.api(`images/${name}`, "PUT", JSON.stringify(image));
const putRule = (site: Site, name: string) =>
  site.api("signing-policy", "PUT", `# Ours.\nrules:\n  - name: ${name}\n    action: reject\n    names: [guest*]\n`);

export const certificates: Area = {
  cases: {
    "approve-request": {
      arrange: async (site) => {
        await ask(site, "a1", "a2", "a3", "a4", "a5");
        return "/certificates";
      },
      about: { name: "a1" },
      button: "Approve",
      enter: "nothing",
      meanwhile: (site) => askAgain(site, "a1", "a2", "a3", "a4", "a5"),
      expectDone: async (site) => expect(await namesThatAre(site, "signed")).toEqual(["a1"]),
    },
    "reject-request": {
      arrange: async () => "/certificates",
      about: { name: "a2" },
      button: "Reject permanently",
      enter: "nothing",
      meanwhile: (site) => askAgain(site, "a2"),
      expectDone: async (site) => expect(await namesThatAre(site, "requested")).toEqual(["a3", "a4", "a5"]),
    },
    "decide-certificates": {
      arrange: async () => "/certificates",
      type: { ticked: "Tick a3" },
      button: "Reject ticked",
      confirm: "Reject 1 permanently",
      enter: "nothing",
      meanwhile: (site) => askAgain(site, "a3"),
      expectDone: async (site) => expect(await namesThatAre(site, "requested")).toEqual(["a4", "a5"]),
    },
    "approve-requests": {
      arrange: async () => "/certificates",
      button: "Approve 2",
      enter: "nothing",
      meanwhile: (site) => askAgain(site, "a4", "a5"),
      expectDone: async (site) => expect(await namesThatAre(site, "signed")).toEqual(["a1", "a4", "a5"]),
    },
    "reject-source": {
      arrange: async (site) => {
        await ask(site, ...Array.from({ length: 20 }, (_, number) => `flood${number}`));
        return "/certificates";
      },
      button: "Reject them",
      enter: "nothing",
      meanwhile: "It is for a flood, so it names an address and not a list, and the rejected keys may ask again.",
      expectDone: async (site) => expect(await namesThatAre(site, "requested")).toEqual([]),
    },
    "revoke-certificate": {
      arrange: async () => "/certificates",
      about: { name: "a4" },
      button: "Revoke it",
      enter: "nothing",
      meanwhile: async (site) => {
        await site.api("certificates/a4/revoke", "POST");
        site.issue("a4");
      },
      expectDone: async (site) => expect(await namesThatAre(site, "signed")).toEqual(["a1", "a5"]),
    },
    "make-enrolment-token": {
      arrange: async () => "/certificates/tokens",
      type: { role: "wbe" },
      button: "Make a token",
      confirm: "Make it anyway",
      enter: "previews",
      meanwhile: "A new token replaces nothing.",
      expectDone: async (site) => expect((await site.api("enrolment-tokens")).items).toMatchObject([{ role: "wbe" }]),
    },
    "revoke-enrolment-token": {
      arrange: async () => "/certificates/tokens",
      button: "Revoke the token",
      enter: "nothing",
      meanwhile: "What a token gives never changes, and its id is not used again.",
      expectDone: async (site) =>
        expect((await site.api("enrolment-tokens")).items).toMatchObject([{ state: "revoked" }]),
    },
    "declare-image": {
      arrange: async (site) => {
        for (const name of ["a1", "a5"]) await putImage(site, name, { use: "shared" });
        return "/certificates/images?image=a1";
      },
      type: { names: "web*" },
      button: "Save",
      enter: "submits",
      other: "/certificates/images?image=a5",
      meanwhile: (site) => putImage(site, "a1", { use: "shared", names: "db*" }),
      expectDone: async (site) => expect(await site.api("images/a1")).toMatchObject({ use: "shared", names: "web*" }),
    },
    "end-image-sharing": {
      arrange: async () => "/certificates/images",
      about: { name: "a1" },
      button: "End sharing now",
      enter: "nothing",
      meanwhile: (site) => putImage(site, "a1", { use: "shared", names: "db*" }),
      expectDone: async (site) => expect(await site.api("images/a1")).toMatchObject({ use: "enrol", names: "db*" }),
    },
    "remove-image": {
      arrange: async () => "/certificates/images",
      about: { name: "a1" },
      button: "Remove now",
      enter: "nothing",
      meanwhile: (site) => putImage(site, "a1", { use: "enrol" }),
      expectDone: async (site) => expect((await site.api("images")).items).toMatchObject([{ name: "a5" }]),
    },
    "save-policy": {
      arrange: async () => "/certificates/policy?view=yaml",
      type: { source: "rules: [{ name: mine, action: hold }]" },
      button: "Save",
      enter: "nothing",
      meanwhile: (site) => putRule(site, "theirs"),
      expectDone: async (site) => expect((await site.api("signing-policy")).rules).toMatchObject([{ name: "mine" }]),
    },
    "save-policy-rules": {
      arrange: async (site) => {
        await putRule(site, "guests");
        return "/certificates/policy";
      },
      type: { "rule.1.name": "databases", "rule.1.names": "pg*" },
      button: "Save",
      enter: "previews",
      meanwhile: (site) => putRule(site, "visitors"),
      expectDone: async (site) =>
        expect(await site.api("signing-policy")).toMatchObject({
          source: expect.stringContaining("# Ours."),
          rules: [{ name: "visitors" }, { name: "databases", action: "hold", names: ["pg*"] }],
        }),
    },
    "extend-ca": {
      arrange: async () => "/certificates/expiry",
      button: "Extend it",
      enter: "nothing",
      meanwhile: "The CA is extended from now, whenever it was to expire.",
      expectDone: async (site) => expect((await site.api("audit?action=ca.extended")).total).toBe(1),
    },
    // This form exists only for an imported CA that is not its own root.
    "update-parent-crls": { triedIn: "server/tests/it/ca/import.rs" },
  },
};
