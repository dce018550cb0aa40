import { Fleet, numbered } from "../support/fleet.js";
import { expect, expectState, open, test } from "../support/test.js";

test("the demo's history leads from a failure to its cause, its code version and its moment", async ({
  page,
  demo,
}) => {
  await open(page, demo, "/");
  await expect(page.getByText("are sample data")).toBeVisible();
  await page.getByRole("link", { name: "3 nodes failing" }).click();
  await page.getByRole("link", { name: "worker05.sample.test" }).click();
  await expect(page.getByRole("link", { name: /unchanged runs/ }).first()).toBeVisible();
  await page
    .getByRole("link", { name: /was not found/ })
    .first()
    .click();
  await expect(page.getByRole("row", { name: /failure.*Package\[worker\]/ })).toBeVisible();

  await open(page, demo, "/timeline?minutes=20160");
  const lane = page.getByRole("img", { name: /runs, of which [1-9]/ }).first();
  const box = (await lane.boundingBox())!;
  await page.mouse.move(box.x + box.width * 0.6, box.y + 5);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width * 0.66, box.y + 5, { steps: 4 });
  await page.mouse.up();
  await expect(page).toHaveURL(/from=.*to=/);
  await page.getByRole("link", { name: /^shop/ }).click();
  await expect(page.getByRole("link", { name: /^failed at/ }).first()).toBeVisible();
  while (!(await page.getByText("in bars of 1s").isVisible())) {
    const before = await page.getByText("Drag to zoom").innerText();
    await page.getByRole("link", { name: "Zoom in on part 4" }).click();
    await expect(page.getByText("Drag to zoom")).not.toHaveText(before);
  }

  await page.getByRole("link", { name: "Code versions" }).click();
  await page
    .getByRole("link", { name: /production/ })
    .first()
    .click();
  await expect(page.getByRole("row", { name: /worker05.sample.test failed/ })).toBeVisible();
  await page.getByRole("link", { name: "Resources" }).click();
  await page.getByRole("link", { name: "Exec[refresh-queue-map]" }).click();
  await expect(page.getByRole("heading", { name: "Where it changed (2)" })).toBeVisible();
});

test("a selector is completed, a fact sorts the list, the view is saved, and ticked nodes converge", async ({
  page,
  site,
}) => {
  site.script("converge", "exit 0");
  await site.nodes("db1", "web1", "web2");
  await open(page, site, "/nodes");
  await page.getByLabel("Selector").pressSequentially('role = "w');
  await expect(page.locator("#selectors option:only-child")).toHaveAttribute("value", 'role = "web"');
  await page.getByLabel("Selector").clear();

  await page.getByLabel("A fact to show as a column").fill("role");
  await page.getByRole("button", { name: "Add column" }).click();
  for (const order of ["ascending", "descending"]) {
    await page.getByRole("link", { name: /^role( ↑)?$/ }).click();
    await expect(page.locator(`th[aria-sort=${order}]`)).toHaveText(/^role/);
  }
  await expect(page.getByRole("row").last()).toContainText("db1");
  await page.getByText("Save view").click();
  await page.getByLabel("Name of the view").fill("By role");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByRole("link", { name: "By role" })).toHaveAttribute("aria-current", "true");

  await page.getByRole("checkbox", { name: "web2" }).check();
  await page.getByRole("button", { name: "Preview on the ticked nodes" }).click();
  await expect(page.getByLabel("Only these nodes")).toHaveValue('name in ["web2"]');
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expectState(page, "succeeded");
  expect(await site.api("executions/1/jobs")).toMatchObject({ items: [{ node: "web2" }] });
});

test("a role is edited, imported and pinned", async ({ page, site }) => {
  await site.nodes("web1", "db1");
  await open(page, site, "/roles");
  await page.getByRole("link", { name: "web", exact: true }).click();
  await page.getByLabel("Classes, in YAML").fill("nginx: { workers: [4");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByRole("alert")).toContainText("In “classes”");
  await expect(page.getByRole("alert")).toBeInViewport();
  await expect(page.getByLabel("Classes, in YAML")).toHaveValue("nginx: { workers: [4");
  await page.getByLabel("Classes, in YAML").fill("nginx: { workers: 4 }");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByRole("row", { name: "nginx::workers = 4" })).toBeVisible();

  await page.getByRole("combobox", { name: "Rule" }).fill('name ~ "1$"');
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(page.getByRole("status")).toContainText("This would move 1 node");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await page.getByRole("button", { name: "Save and move 1 node" }).click();
  await expect(page.getByText("2 by rule")).toBeVisible();
  await expect(page.getByRole("row", { name: "nginx::workers = 4" })).toBeVisible();

  await open(page, site, "/roles");
  await page.getByText("Import YAML").click();
  await page.getByRole("textbox", { name: /A map of names/ }).fill("db: { match: name ~ '^db' }");
  await page.getByRole("button", { name: "Import", exact: true }).click();
  await expect(page.getByRole("row", { name: "db1 web a conflict of db and web" })).toBeVisible();
  await page.getByRole("button", { name: "Import anyway" }).click();
  await expect(page.getByRole("status")).toContainText("Imported");

  await open(page, site, "/nodes/db1");
  await expect(page.getByText("all match this node")).toBeVisible();
  await page.getByText("Pin", { exact: true }).click();
  await page.getByRole("textbox", { name: "Role" }).fill("db");
  await page.getByRole("button", { name: "Save the pin" }).click();
  await expect(page.getByText("all match this node")).toBeHidden();
  expect(await site.api("nodes/db1")).toMatchObject({ role: "db", role_source: "pin" });
});

test("one role's form never shows another's values", async ({ page, site }) => {
  await site.api("roles.yaml", "PUT", "base: { classes: [chrony] }\nshop: { classes: [nginx] }");
  await open(page, site, "/roles/shop");
  await page.getByLabel("Description").fill("The shop");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByRole("status")).toContainText("The role shop is saved");
  await page.getByRole("link", { name: "base" }).click();
  await expect(page.getByLabel("Classes, in YAML")).toHaveValue("- chrony\n");
  await expect(page.getByLabel("Description")).toHaveValue("");
});

test("ticks outlast a live update and paging, and none never means all", async ({ page, site }) => {
  const fleet = new Fleet(site);
  for (const name of numbered("web", 102)) await fleet.report(name, 5, { status: "failed" });
  await open(page, site, `/nodes?q=${encodeURIComponent('state = "failed"')}`);
  await page.getByRole("button", { name: "Preview on the ticked nodes" }).click();
  await expect(page.getByRole("alert")).toContainText("No node is ticked");

  await page.getByRole("checkbox", { name: "web002" }).check();
  await page.mouse.move(0, 0);
  await fleet.report("web001", 0);
  await expect(page.getByRole("heading", { name: "101 nodes" })).toBeVisible();
  await page.getByRole("link", { name: "Next page" }).click();
  await page.getByRole("checkbox", { name: "web102" }).check();
  await page.getByRole("button", { name: "Preview on the ticked nodes" }).click();
  await expect(page.getByLabel("Only these nodes")).toHaveValue('name in ["web002", "web102"]');
});

test("any two runs of a node are compared", async ({ page, site }) => {
  const fleet = new Fleet(site);
  for (const [index, version] of ["first", "second", "third"].entries()) {
    await fleet.report("web1", 30 - index, { status: "changed", configuration_version: version });
  }
  await open(page, site, "/nodes/web1");
  await page.getByRole("row", { name: "third" }).getByRole("checkbox").check();
  await page.getByRole("button", { name: "Compare the ticked runs" }).click();
  await expect(page.getByRole("alert")).toContainText("Tick exactly two runs");
  await page.getByRole("row", { name: "first" }).getByRole("checkbox").check();
  await page.getByRole("button", { name: "Compare the ticked runs" }).click();
  await expect(page.locator(".beside > div")).toContainText(["first", "third"]);
  await page.getByLabel("The run to compare with").selectOption("good");
  await page.getByRole("button", { name: "Compare" }).click();
  await expect(page.locator(".beside > div")).toContainText(["second", "third"]);
});

test("a query is completed, and its mistake is marked", async ({ page, site }) => {
  await open(page, site, "/query");
  const query = page.getByRole("combobox", { name: "Query" });
  await query.pressSequentially("package_inv");
  await expect(page.locator("#queries option").first()).toHaveAttribute("value", /^package_inventory/);
  await query.fill("nodes[certnam] {}");
  await query.press("Enter");
  await expect(page.locator(".mistake mark")).toHaveText("certnam");
});
