import { CLIENT_SECRET, IdentityProvider } from "../support/provider.js";
import { expect, expectAccessible, test as base } from "../support/test.js";

const provider = new IdentityProvider();
const test = base.extend({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads the fixtures from this pattern.
  config: async ({}, use) => {
    await provider.reserve();
    await use(`[oidc]
issuer = "${provider.issuer}"
client_id = "thenward"
client_secret = "${CLIENT_SECRET}"
label = "Example ID"
groups = [
  { name = "platform", access = "admin" },
  { name = "web-team", access = "operator", nodes = 'role = "web"' },
]`);
    provider.stop();
  },
});

test("groups at a real provider decide who gets in, and with which rights", async ({ page, site, context }) => {
  const setOut = async () => {
    await page.goto("about:blank");
    await context.clearCookies();
    await page.goto(`${site.url}/nodes?q=role%3D'web'`);
    await page.getByRole("link", { name: "Continue with Example ID" }).click();
  };
  const signIn = async (account, groups) => {
    provider.groups.set(account, groups);
    await setOut();
    await page.getByPlaceholder("Enter any login").fill(account);
    await page.getByPlaceholder("and password").fill("any");
    await page.getByRole("button", { name: "Sign-in" }).click();
    await page.getByRole("button", { name: "Continue" }).click();
  };
  await setOut();
  await expect(page.getByRole("alert")).toContainText("The OIDC provider cannot be used");
  await page.getByRole("link", { name: "Try again" }).click();
  await expectAccessible(page, "sign-in");
  await provider.start(site.url);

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
  await signIn("Ann Lee", ["platform"]);
  await expect(page.getByRole("link", { name: "ann_lee admin" })).toBeVisible();
  await signIn("東京", ["platform"]);
  await expect(page.getByRole("alert")).toContainText("cannot be made into a user name");
  expect((await site.api("audit?action=session.refused")).items).toMatchObject([{ target: "東京" }]);
  for (const account of ["ops", "tester+another"]) {
    await signIn(account, ["platform"]);
    await expect(page.getByRole("alert")).toContainText("is another user's");
  }
  await signIn("tester", ["other"]);
  await expect(page.getByRole("alert")).toContainText("No group of tester has any access here");
  expect((await site.api("users")).items.map((user) => user.name)).toEqual(["ann_lee", "ops"]);
  expect(site.read("server.log") + JSON.stringify(await site.api("audit"))).not.toContain(CLIENT_SECRET);
});
