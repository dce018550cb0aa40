import { writeFileSync } from "node:fs";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

const METADATA = {
  description: "Reports the free space of a mount.",
  parameters: {
    unit: { type: "Enum['GiB', 'MiB']", description: "The unit to report in." },
    pin: { type: "String[4]", sensitive: true },
    depth: { type: "Optional[Integer[1]]", description: "How far down to look." },
  },
};

test("a task's form comes from its metadata, and its JSON results are a table", async ({ page, site }) => {
  writeFileSync(site.path("tasks/space.json"), JSON.stringify(METADATA));
  const result = '{\\"free\\": $(( ${NODE#web} * 4 )), \\"mount\\": {\\"unit\\": \\"$PT_unit\\"}}';
  site.script("tasks/space", `echo "$PT_pin $PT_depth" >given; echo "${result}"`);
  await site.nodes("web1", "web2", "web3");

  await open(page, site, "/nodes");
  await page.getByLabel("Workflow").selectOption("Run a task");
  await page.getByRole("button", { name: "Preview on all 3" }).click();
  await page.getByRole("combobox", { name: /^Task/ }).fill("space");
  await page.keyboard.press("Enter");
  const preview = page.getByRole("region", { name: "Preview" });
  await expect(preview).toContainText("“unit” must be given");
  await expect(page.getByLabel(/^pin/)).toHaveAttribute("type", "password");
  await page.getByLabel(/^pin/).fill("s3cret");
  await page.getByLabel("unit", { exact: true }).selectOption("GiB");
  await page.getByLabel(/^depth/).fill("deep");
  await page.getByLabel(/^depth/).press("Enter");
  await expect(preview).toContainText("“depth” must be Optional[Integer[1]]");
  await expectAccessible(page, "run-now-task");
  await page.getByLabel("Trust claims").check();
  await page.getByLabel(/^depth/).fill("2");
  await page.getByLabel(/^depth/).press("Enter");
  await expect(preview).not.toContainText("must be");
  expect(page.url()).not.toContain("s3cret");
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expectState(page, "succeeded");
  expect(site.read("given")).toBe("s3cret 2\n");

  const results = page.getByRole("region", { name: "Results" });
  await results.getByRole("link", { name: "Table" }).click();
  await expect(results.getByRole("columnheader")).toHaveText(["Node", "free", "mount.unit"]);
  await results.getByRole("link", { name: "free" }).click();
  await expect(results.getByRole("columnheader", { name: "free" })).toHaveAttribute("aria-sort", "ascending");
  await results.getByRole("link", { name: "free" }).click();
  await expect(results.locator("td:nth-child(2)")).toHaveText(["12", "8", "4"]);
  await expectAccessible(page, "run-now-table");
});

test("a slow click on Run starts nothing unseen, and a secret variable stays out of the address", async ({
  page,
  site,
}) => {
  for (const name of ["web1", "web2"]) {
    site.issue(name);
    site.agent(name, ["--no-puppet", "--allow-commands"], { SITE: site.path("") });
  }
  await site.untilOnline(2);
  await open(page, site, `/run?${new URLSearchParams({ only: 'name = "web1"' })}`);
  await page.getByLabel("Command", { exact: true }).fill('echo "$password" >>"$SITE/given"');
  await page.getByLabel("With variables").fill('{"password": "s3cret",}');
  await page.getByLabel("With variables").press("Enter");
  await expect(page.getByText("must be a JSON object")).toBeVisible();
  await page.getByLabel("With variables").fill('{"password": "s3cret"}');
  await page.getByLabel("With variables").press("Enter");
  const preview = page.getByRole("region", { name: "Preview" });
  await expect(preview).toContainText("$password");
  expect(page.url()).not.toContain("s3cret");

  const run = page.getByRole("button", { name: "Run", exact: true });
  await page.getByRole("combobox", { name: "Nodes" }).fill('name ~ "^web"');
  await run.hover();
  await page.mouse.down();
  await page.waitForURL(/%5Eweb/, { waitUntil: "commit" });
  await page.mouse.up();
  await expect(preview).toContainText("This workflow would run on 2 nodes");
  await run.click({ trial: true });
  expect((await site.api("executions")).total).toBe(0);
  await run.click();
  await expectState(page, "succeeded");
  expect(site.read("given")).toBe("s3cret\ns3cret\n");
});
