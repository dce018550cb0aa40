import { writeFileSync } from "node:fs";
import { CLOUD, freePort } from "../support/site.js";
import { expect, expectAccessible, expectState, open, run, test } from "../support/test.js";

test.use({ config: CLOUD });

test("a machine is provisioned from the editor, a group scales, and a check heals", async ({ page, site }) => {
  site.furnishCloud();
  await site.api("workflows/make", "PUT", "steps:\n  first: { wait: 1ms }\n");
  await open(page, site, "/workflows/make");
  await page.getByRole("button", { name: "Add step: Provision" }).click();
  await expect(page.getByLabel("Provider")).toHaveValue("lab");
  await page.screenshot({ path: "test-results/editor-provision.png" });
  await run(page);
  await expectState(page, "succeeded");

  await open(page, site, "/groups");
  await page.getByLabel("Name of a new group").fill("web");
  await page.getByRole("button", { name: "New group" }).click();
  await page.getByLabel("Minimum").fill("2");
  await page.getByLabel("Maximum").fill("3");
  const rule = { Metric: "queue", "Grow above": "10", "Shrink below": "2", Window: "4s", Cooldown: "1s" };
  for (const [label, value] of Object.entries(rule)) {
    await page.getByRole("group", { name: "A new rule" }).getByLabel(label).fill(value);
  }
  await expectAccessible(page, "new-group");
  await page.getByRole("button", { name: "Preview" }).click();
  await expect(page.getByText("provision 1 web on lab")).toBeVisible();
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("group", { name: "Rule 1" }).getByLabel("Metric")).toHaveValue("queue");
  await expect(page.getByRole("group", { name: "A new rule" }).getByLabel("Metric")).toHaveValue("");
  const isExplained = async () => {
    await site.api("groups/web/metrics", "POST", JSON.stringify({ queue: 12 + (Date.now() % 5) }));
    return page.getByRole("link", { name: /wanted size of 3 in place of 2: queue is/ }).isVisible();
  };
  await expect.poll(isExplained, { intervals: [300], timeout: 60_000 }).toBe(true);
  await page.getByRole("link", { name: "5 minutes" }).click();
  await expect(page.getByRole("img", { name: "Size: 3 machines now" })).toBeVisible();
  await expect(page.getByLabel("Wanted")).toHaveValue("3");
  await expectAccessible(page, "group");
  await page.goBack();
  await page.goBack();
  await expect(page).toHaveURL(`${site.url}/groups`);

  await open(page, site, "/machines/checks");
  await page.getByLabel("Name").fill("tomcat");
  await page.getByRole("combobox", { name: "Nodes" }).fill("role = 'web'");
  await page.getByLabel("Check", { exact: true }).selectOption("service");
  await expect(page.getByLabel("URL")).toBeHidden();
  await page.getByLabel("Service", { exact: true }).fill("tomcat");
  await page.getByLabel("Interval").fill("1s");
  await page.getByLabel("Fails after").fill("1");
  const rungs = page.getByRole("group", { name: "A new rung" });
  await rungs.getByLabel("Repair").selectOption("restart");
  await rungs.first().getByLabel("Service to restart").fill("tomcat");
  await rungs.last().getByLabel("Repair").selectOption("replace");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByText("This applies to 3 machines")).toBeVisible();
  await page.getByRole("button", { name: "Save, and let it replace" }).click();
  await expect(page.getByRole("link", { name: "3 passing" })).toBeVisible({ timeout: 30_000 });
  await expectAccessible(page, "check");
  const { name } = (await site.api("machines")).items[0];
  writeFileSync(site.path(`${name}.down`), "");
  await page.getByRole("link", { name, exact: true }).click();
  await expect(page.getByRole("link", { name: `tomcat is passing on ${name}` })).toBeVisible({ timeout: 30_000 });
  await expectAccessible(page, "node-health");

  await open(page, site, "/machines/hosts");
  await page.getByLabel("Name").fill("db1");
  await page.getByLabel("Address").fill(`127.0.0.1:${await freePort()}`);
  await page.getByRole("button", { name: "Add" }).click();
  await expect(page.getByRole("row", { name: /db1/ })).toContainText("Cannot reach 127.0.0.1");
  await expectAccessible(page, "hosts");
  const pages = {
    groups: "/groups",
    checks: "/machines/checks",
    health: "/timeline?minutes=30",
    machines: "/machines",
  };
  for (const [picture, path] of Object.entries(pages)) {
    await open(page, site, path);
    await expectAccessible(page, picture);
  }
  await page.getByRole("row", { name }).getByText("Destroy", { exact: true }).click();
  await page.getByRole("row", { name }).getByRole("button", { name: "Destroy it" }).click();
  await expect(page.getByRole("row", { name })).toBeHidden();
});
