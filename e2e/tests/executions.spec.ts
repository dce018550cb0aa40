import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

test("after Back, the run form, its preview and the start agree", async ({ page, site }) => {
  await site.api("workflows/w", "PUT", "steps: { pause: { wait: 1ms } }");
  await open(page, site, "/workflows/w/run");
  await page.getByLabel("Noop").check();
  await expect(page).toHaveURL(/noop=true/);
  await page.getByLabel("Noop").uncheck();
  await expect(page).not.toHaveURL(/noop/);
  await page.goBack();
  await expect(page.getByLabel("Noop")).toBeChecked();
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expect(page.getByRole("heading", { level: 1 })).toContainText("w #1 (noop)");

  await page.getByRole("link", { name: "Run again…" }).click();
  await expect(page.getByLabel("Noop")).toBeChecked();
});

test("a double click on Start does not run the version that its first click brought up", async ({ page, site }) => {
  await site.api("workflows/w", "PUT", "steps: { pause: { wait: 1ms } }");
  await open(page, site, "/workflows/w/run");
  await site.api("workflows/w", "PUT", "steps: { pause: { wait: 2ms } }");
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expect(page.getByRole("alert")).toContainText("Another version");
  await page.mouse.down();
  await page.mouse.up();
  await expect(page.locator("form[aria-busy]")).toHaveCount(0);
  expect((await site.api("executions")).total).toBe(0);
});

test("a slow double click approves one gate, and its note stays with it", async ({ page, site }) => {
  const source = "steps: { staging: { approval: Staging? }, production: { after: staging, approval: Production? } }";
  await site.api("workflows/w", "PUT", source);
  await site.api("workflows/w/executions", "POST");
  await open(page, site, "/executions/1");
  await page.getByLabel("Note").fill("Looks fine");
  await page.reload();
  await expect(page.getByLabel("Note")).toHaveValue("Looks fine");
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(page.getByRole("region", { name: "Approval" })).toContainText("Production?");
  // This is longer than the script guards a new control, so only the layout protects the second gate.
  await page.waitForTimeout(1200);
  await page.mouse.down();
  await page.mouse.up();
  await expect(page.getByLabel("Note")).toHaveValue("");
  await expectAccessible(page);
  expect((await site.api("executions/1")).steps.map((step) => step.state)).toEqual(["succeeded", "running"]);
});

test("a node's output grows below its row, and its retry opens in view", async ({ page, site }) => {
  site.script("converge", 'echo before; until [ -e go ] || [ ! -d "$PWD" ]; do sleep 0.1; done; echo after; exit 1');
  await site.nodes("web1", "web2");
  await site.api("workflows/converge/executions", "POST");
  await page.setViewportSize({ width: 1280, height: 800 });
  await open(page, site, "/executions/1");
  const first = page.getByRole("row", { name: /^web1/ });
  const last = page.getByRole("row", { name: /^web2/ });
  await first.getByRole("link", { name: /converge/ }).click();
  const output = page.getByRole("region", { name: "Job output" });
  await expect(output).toContainText(/Output of converge on web1[^]*before/);
  site.script("go", "");
  await expect(output.locator("pre")).toHaveText(/before\s+after/);
  await expectState(page, "failed");
  await expectAccessible(page);

  const height = (await last.boundingBox())?.height;
  await last.getByText("Retry or skip").click();
  await expect(last.getByRole("button", { name: "Retry it" })).toBeInViewport({ ratio: 1 });
  expect((await last.boundingBox())?.height).toBe(height);
});
