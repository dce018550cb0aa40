import { expect, expectAccessible, expectState, open, run, test } from "../support/test.js";

test("an admin invites a limited operator, who sees and touches only their own nodes", async ({ page, site }) => {
  site.script("converge", 'echo "$NODE" >>converged; exit 2');
  await site.nodes("web1", "db1");
  await site.api("workflows/all", "PUT", "steps: { everything: { nodes: name ~ '.', do: converge } }");
  await open(page, site, "/");
  await page.getByRole("link", { name: "Access", exact: true }).click();
  await page.getByLabel("Name").fill("web-team");
  await page.getByRole("combobox", { name: "Access" }).selectOption("operator");
  await page.getByLabel("Only these nodes").fill('role = "web"');
  await page.getByRole("button", { name: "Add" }).click();
  const invitation = await page.getByRole("status").locator("pre").textContent();
  await expect(page.getByRole("row", { name: /^web-team/ })).toContainText('operator of role = "web"');
  await expectAccessible(page, "users");

  await page.getByRole("link", { name: "Tokens", exact: true }).click();
  await page.getByPlaceholder("ci").fill("deploy");
  await page.getByLabel("Only these workflows").fill("all");
  await page.getByRole("button", { name: "Make a token" }).click();
  await expect(page.getByRole("status")).toContainText("THENWARD_TOKEN=thw_");
  const token = page.getByRole("row", { name: /^deploy/ });
  await token.getByText("Revoke", { exact: true }).click();
  await token.getByRole("button", { name: "Revoke the token" }).click();
  await expect(token).toContainText("revoked");
  await expectAccessible(page, "api-tokens");

  await page.getByRole("link", { name: "Audit log" }).click();
  await page.getByText("The token “deploy” was revoked").click();
  await expect(page.getByRole("row", { name: /token.revoked/ })).toContainText("+state: revoked");
  await expectAccessible(page, "audit");
  await open(page, site, "/reference?subject=Access");
  await page.getByText("/api/v1/users/{name}/reset").click();
  await page.getByRole("group").getByRole("link", { name: "User", exact: true }).click();
  await expect(page.locator("#User")).toBeInViewport();
  await expectAccessible(page, "reference");

  await page.goto(invitation);
  await page.getByLabel("Password").fill("a password of their own");
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.getByRole("link", { name: "web-team limited operator" })).toBeVisible();
  await expect(page.getByRole("navigation", { name: "Sections" }).getByRole("link")).toHaveCount(8);
  await expectAccessible(page, "limited");
  await open(page, site, "/workflows/all");
  await run(page);
  await expectState(page, "succeeded");
  expect(site.read("converged")).toBe("web1\n");
  await open(page, site, "/account");
  await expectAccessible(page, "account");

  await open(page, site, "/nodes");
  await site.api("users/web-team", "DELETE");
  await expect(page.getByRole("alert").filter({ hasText: "Sign in" })).toBeVisible();
});
