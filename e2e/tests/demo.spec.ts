// `packaging/test` runs this against what was installed, too.
import { expect, expectState, open, run, test } from "../support/test.js";

test("the demo's workflow is changed in the editor, and runs", async ({ page, demo }) => {
  await open(page, demo, "/executions/1");
  // The demo's backup node always fails.
  await expectState(page, "succeeded, but 1 node failed");
  await open(page, demo, "/workflows/tomcat-after-mysql");
  await page.getByRole("button", { name: "Add step: Wait" }).click();
  await page.getByRole("textbox", { name: "Wait" }).fill("1s");
  await page.keyboard.press("Tab");
  await expect(page.getByLabel("YAML")).toHaveValue(/wait: 1s/);
  await run(page);
  await expectState(page, "succeeded");
  expect(await demo.api("executions?workflow=tomcat-after-mysql")).toMatchObject({ items: [{ version: 2 }] });
});
