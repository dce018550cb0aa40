import { mkdirSync, writeFileSync } from "node:fs";
import { ask } from "../rules/certificates.js";
import { expect, expectAccessible, open, test } from "../support/test.js";

test("stock Puppet waits for a person, or brings a token from the page", async ({ page, site }) => {
  await open(page, site, "/certificates");
  const waiting = site.bootstrapPuppet("db1");
  await page.getByRole("article", { name: "db1" }).getByRole("button", { name: "Approve" }).click();
  await waiting;
  await expect(page.getByRole("row", { name: /^db1 signed.*by ops/ })).toBeVisible();

  await page.getByRole("link", { name: "Tokens" }).click();
  await page.getByLabel("Role").fill("web");
  await page.getByRole("button", { name: "Make a token" }).click();
  await expect(page.getByRole("status")).toContainText("The role “web” is not defined");
  await page.getByRole("button", { name: "Make it anyway" }).click();
  mkdirSync(site.path("web1-puppet/conf"), { recursive: true });
  const attributes = await page.locator("pre", { hasText: /^custom_attributes/ }).innerText();
  writeFileSync(site.path("web1-puppet/conf/csr_attributes.yaml"), attributes);
  await site.bootstrapPuppet("web1");
  await expect(page.getByRole("row", { name: /^1 used up web/ })).toBeVisible();

  await page.getByRole("link", { name: "Requests and certificates" }).click();
  const row = page.getByRole("row", { name: /^web1 signed/ });
  await row.getByText("Revoke", { exact: true }).click();
  await row.getByRole("button", { name: "Revoke it" }).click();
  await expect(row).toBeHidden();
  expect(await site.api("certificates?name=web1")).toMatchObject({
    items: [{ state: "revoked", extensions: { pp_role: "web" } }],
  });
});

test("a rule is tried and saved, and the waiting are approved together", async ({ page, site }) => {
  await open(page, site, "/certificates");
  for (const name of ["web1", "web2", "guest1"]) site.agent(name, ["--no-puppet"]);
  await expect(page.getByRole("heading", { name: "3 requests waiting" })).toBeVisible();

  await page.getByRole("link", { name: "Policy" }).click();
  await site.api("roles/web", "PUT", "classes: [nginx]");
  const rule = page.getByRole("group", { name: "A new rule" });
  await rule.getByLabel("Name", { exact: true }).fill("web");
  await rule.getByLabel("Action").selectOption("sign");
  await rule.getByLabel("Names", { exact: true }).fill("web*");
  await rule.getByLabel("Role").fill("web");
  await page.getByRole("button", { name: "Try on past requests" }).click();
  await expect(page.getByRole("status")).toContainText("this policy would sign 2, hold 1 and reject 0");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("row", { name: "web its name is web* sign web" })).toBeVisible();
  await expect(rule.getByLabel("Name", { exact: true })).toHaveValue("");
  await expectAccessible(page, "policy");
  await page.getByRole("link", { name: "YAML" }).click();
  await expect(page.getByLabel("The policy")).toHaveValue(/ name: web\n/);
  site.agent("web3", ["--no-puppet"]);
  await site.untilOnline(1);

  await page.getByRole("link", { name: "Requests and certificates" }).click();
  await page.getByRole("checkbox", { name: "Tick guest1" }).check();
  await page.getByRole("button", { name: "Reject ticked" }).click();
  await page.getByRole("button", { name: "Reject 1 permanently" }).click();
  await expect(page.getByRole("heading", { name: "2 requests waiting" })).toBeVisible();
  await page.getByText("Approve all…").click();
  await page.getByRole("button", { name: "Approve 2" }).click();
  await site.untilOnline(3);
});

test("Enter on a rebuilt node's request rejects nothing", async ({ page, site }) => {
  await ask(site, "db1");
  await open(page, site, "/certificates");
  await page.getByRole("button", { name: "Approve", exact: true }).click();
  await expect(page.getByRole("row", { name: /^db1 signed/ })).toBeVisible();
  site.agent("db1", ["--no-puppet"]);
  for (const label of ["Tick db1", "Revoke the old certificate"]) {
    await page.getByLabel(label).press("Space");
    await page.keyboard.press("Enter");
    await expectAccessible(page);
    expect((await site.api("certificates?state=rejected")).total).toBe(0);
  }
});
