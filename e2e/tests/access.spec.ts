import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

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
  await expect(page.getByText("A node can put itself into this limit")).toContainText('pp_role = "web"');
  await page.getByRole("button", { name: "Save it anyway" }).click();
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
  await page.getByLabel(/^Password/).fill("a password of their own");
  await page.getByLabel("Repeat the password").fill("a password of their own");
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.getByRole("link", { name: "web-team limited operator" })).toBeVisible();
  await expect(page.getByRole("navigation", { name: "Sections" })).not.toContainText(/Certificates|Access/);
  await expectAccessible(page, "limited");
  await open(page, site, "/workflows/all/run");
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expectState(page, "succeeded");
  expect(site.read("converged")).toBe("web1\n");
  await open(page, site, "/account");
  await expectAccessible(page, "account");

  await open(page, site, "/nodes");
  await site.api("users/web-team", "DELETE");
  await expect(page.getByRole("alert").filter({ hasText: "You are signed out" })).toBeVisible();
});

test("a password is changed once by a double click, and then signs in", async ({ page, site }) => {
  await open(page, site, "/account");
  await page.getByLabel("Current password").fill("correct horse battery");
  await page.getByLabel("New password").fill("another one, longer");
  await page.getByLabel("Repeat the password").fill("another one, langer");
  await page.keyboard.press("Enter");
  await expect(page.locator(".answer")).toContainText(["The two new passwords differ"]);
  await page.getByLabel("Repeat the password").fill("another one, longer");
  await page.getByRole("button", { name: "Change the password" }).dblclick();
  await expect(page.getByRole("status")).toContainText("Your password is changed");
  for (const field of await page.locator("[type=password]").all()) await expect(field).toHaveValue("");
  await expect(page.getByText("You are signed out.")).toBeHidden();
  expect((await site.api("audit?action=user.password_changed")).total).toBe(1);

  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
  await page.goto(`${site.url}/access`);
  await page.getByLabel("Name").fill("ops");
  await page.getByLabel("Password").fill("correct horse battery");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("That name and password do not match");
  await page.getByLabel("Password").fill("another one, longer");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "Access" })).toBeVisible();
});

test("a long name and an open question leave every button in view", async ({ page, site }) => {
  const name = "firstname.a-rather-long-surname@operations.emea.example.com";
  await site.api(`users/${name}`, "PUT", '{ "access": "operator", "workflows": ["converge", "renew"] }');
  await page.setViewportSize({ width: 1280, height: 800 });
  await open(page, site, "/access");
  const row = page.getByRole("row", { name });
  await row.getByText("Remove", { exact: true }).click();
  await expect(row.getByRole("button", { name: "Remove the user" })).toBeInViewport({ ratio: 1 });
  expect(await page.locator(".scroll").evaluate((table) => table.scrollWidth - table.clientWidth)).toBe(0);
});

test("a demotion keeps its question open while a successor is chosen", async ({ page, site }) => {
  await site.api("service-accounts/deploy", "PUT", '{ "access": "admin" }');
  await site.api("service-accounts/platform", "PUT", '{ "access": "admin" }');
  await site.api("tokens", "POST", '{ "name": "ci", "rights": { "access": "admin" }, "owner": "deploy" }');
  await open(page, site, "/access?user=deploy");
  await page.getByRole("combobox", { name: "Access" }).selectOption("operator");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByLabel("Hand them to").selectOption("platform");
  await page.getByRole("button", { name: "Change the rights" }).click();
  await expect(page.getByText("deploy is now an operator.")).toBeVisible();
  expect((await site.api("users/platform/owned")).items).toMatchObject([{ name: "ci" }]);
});
