// Takes the README's picture, and one of every page into test-results/ for looking at.
import { ROOT } from "./support/site.js";
import { expect, expectState, open, run, test } from "./support/test.js";

test("screenshots", async ({ page, demo }) => {
  const shoot = async (name: string) => {
    for (const [colorScheme, width] of [
      ["dark", 390],
      ["light", 1440],
    ] as const) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 900 });
      await page.screenshot({ path: `test-results/${name}-${colorScheme}.png` });
    }
  };
  await open(page, demo, "/executions/1");
  await expectState(page, "succeeded");
  await open(page, demo, "/certificates");
  await shoot("certificates");

  await open(page, demo, "/workflows/rolling-patch");
  await shoot("editor-workflow");
  await page.getByRole("button", { name: "patch", exact: true }).click();
  await shoot("editor-step");
  await page.getByRole("link", { name: "Run…" }).click();
  await expect(page.getByRole("region", { name: "Preview" })).toBeVisible();
  await shoot("run");
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expect(page.getByRole("region", { name: "Approval" })).toBeVisible();
  await shoot("approval");

  await open(page, demo, "/workflows/tomcat-after-mysql");
  await page.getByRole("button", { name: "tomcat", exact: true }).click();
  await expect(page.getByText("Matches 4 nodes")).toBeVisible();
  await page.screenshot({ path: `${ROOT}/docs/editor.png` });
  await run(page);
  await expect(page.getByRole("row", { name: /^app3.* running/ })).toBeVisible();
  await page.screenshot({ path: `${ROOT}/docs/execution.png` });
  await page
    .getByRole("row", { name: /^app1/ })
    .getByRole("link", { name: /converge/ })
    .click();
  await expect(page.getByRole("region", { name: "Job output" })).toContainText("restarted");
  await shoot("execution");
  await expectState(page, "succeeded");

  for (const path of [
    "",
    "nodes",
    "nodes/backup1.demo.test",
    "timeline",
    "workflows",
    "workflows/rolling-patch/history",
    "executions",
  ]) {
    await open(page, demo, `/${path}`);
    await shoot(path.replace(/\/.*/, "-one") || "overview");
  }
});
