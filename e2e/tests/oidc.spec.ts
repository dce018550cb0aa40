import type { Page } from "@playwright/test";

import { CLIENT_SECRET, IdentityProvider } from "../support/provider.js";
import { expect, expectAccessible, test as base } from "../support/test.js";

const provider = new IdentityProvider();
const test = base.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads the fixtures from this pattern.
  config: async ({}, use) => {
    await provider.reserve();
    await use(`[sign_in]
recheck = "1s"
[oidc]
issuer = "${provider.issuer}"
client_id = "thenward"
client_secret = "${CLIENT_SECRET}"
label = "Example ID"
parameters = { prompt = "consent" }
groups = [
  { name = "platform", access = "admin" },
  { name = "web-team", access = "operator", nodes = 'role = "web"' },
]`);
    provider.stop();
  },
});

async function setOutFrom(page: Page, url: string): Promise<void> {
  await page.goto("about:blank");
  await page.context().clearCookies();
  await page.goto(`${url}/nodes?q=role%3D'web'`);
  await page.getByRole("link", { name: "Continue with Example ID" }).click();
}

async function signInAt(page: Page, url: string, account: string, groups?: string[]): Promise<void> {
  provider.groups.set(account, groups);
  await setOutFrom(page, url);
  await page.getByPlaceholder("Enter any login").fill(account);
  await page.getByPlaceholder("and password").fill("any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}

test("groups at a real provider decide who gets in, and with which rights", async ({ page, site }) => {
  const signIn = (account: string, groups?: string[]) => signInAt(page, site.url, account, groups);
  await setOutFrom(page, site.url);
  await expect(page.getByRole("alert")).toContainText("The OIDC provider cannot be used");
  await page.getByRole("link", { name: "Try again" }).click();
  await expectAccessible(page, "sign-in");
  // The provider lists offline_access, and refuses it to this client.
  await provider.start(site.url, "openid profile groups");

  let callback = "";
  page.on("request", (request) => (callback = request.url().includes("/oidc/callback") ? request.url() : callback));
  await signIn("tester", ["other", "web-team"]);
  await expect(page.getByRole("link", { name: "tester limited operator" })).toBeVisible();
  await expect(page.getByLabel("Selector")).toHaveValue("role='web'");
  await page.goto(callback);
  await expect(page.getByRole("alert")).toContainText("This browser did not start that sign-in");

  await signIn("tester", ["web-team", "platform"]);
  await expect(page.getByRole("link", { name: "tester admin" })).toBeVisible();
  await page.goto(`${site.url}/account`);
  await expect(page.getByText("Change it at Example ID")).toBeVisible();
  await expect(page.getByLabel("Current password")).toHaveCount(0);
  await signIn("Zoë O'Neil", ["platform"]);
  await expect(page.getByRole("link", { name: /^zoe_o_neil-\w{6} admin/ })).toBeVisible();
  await signIn("tester");
  await expect(page.getByRole("alert")).toContainText("sent no claim “groups”");
  expect((await site.api("users/tester")).rights.access).toBe("admin");
  for (const account of ["ops", "tester+another"]) {
    await signIn(account, ["platform"]);
    await expect(page.getByRole("alert")).toContainText("belongs to another user");
  }
  await signIn("tester", ["other"]);
  await expect(page.getByRole("alert")).toContainText("No group of tester has any access to Thenward");
  expect((await site.api("users")).items.map((user) => user.name)).toEqual(["ops", expect.stringMatching(/^zoe/)]);
  expect(site.read("server.log") + JSON.stringify(await site.api("audit"))).not.toContain(CLIENT_SECRET);
});

test("a change at the provider holds during a session", async ({ page, site }) => {
  await provider.start(site.url);
  const statusOf = async (path: string) => (await page.request.get(`${site.url}/api/v1/${path}`)).status();
  const userNames = async () => (await site.api("users")).items.map((user) => user.name);

  await signInAt(page, site.url, "mover", ["platform"]);
  await expect(page.getByRole("link", { name: "mover admin" })).toBeVisible();
  provider.groups.set("mover", ["web-team"]);
  await expect.poll(() => statusOf("users")).toBe(403);
  expect(await statusOf("nodes")).toBe(200);
  provider.groups.set("mover", []);
  await expect.poll(() => statusOf("nodes")).toBe(401);
  expect(await userNames()).toEqual(["ops"]);

  await signInAt(page, site.url, "leaver", ["platform"]);
  await expect(page.getByRole("link", { name: "leaver admin" })).toBeVisible();
  provider.disabled.add("leaver");
  await expect.poll(() => statusOf("nodes")).toBe(401);
  expect(await userNames()).toEqual(["leaver", "ops"]);
});
