import { rmSync, writeFileSync } from "node:fs";
import { download, numbered } from "../support/fleet.js";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

test("a command on 200 agents gives three groups, and is run again where it failed", async ({ page, site }) => {
  const names = numbered("web", 200);
  const { token } = await site.api("enrolment-tokens", "POST", JSON.stringify({ uses: names.length }));
  for (const [index, name] of names.entries()) {
    site.agent(name, ["--no-puppet", "--allow-commands", "--token", token], { SITE: site.path("") });
    writeFileSync(site.path(`${name}.version`), `openssl 3.0.${index < 4 ? 9 : 11} is installed\n`);
    if (index % 25 === 24) await site.untilOnline(index + 1);
  }
  writeFileSync(site.path("web107.broken"), "");
  writeFileSync(site.path("web150.broken"), "");

  await open(page, site, "/");
  await page.getByRole("link", { name: "Run now" }).click();
  await expect(page.getByText("No nodes are chosen")).toBeVisible();
  await page.getByRole("combobox", { name: "Nodes" }).fill('name ~ "^web"');
  const command =
    'cd "$SITE"; if [ -e "$NODE.broken" ]; then echo "no space left" >&2; exit 1; fi; cat "$NODE.version"';
  await page.getByLabel("Command", { exact: true }).fill(command);
  await page.getByRole("button", { name: "Update the preview" }).click();
  const preview = page.getByRole("region", { name: "Preview" });
  await expect(preview).toContainText("This workflow would run on 200 nodes");
  await expect(preview.locator("pre")).toHaveText(command);
  await expectAccessible(page, "run-now-preview");
  await page.getByRole("button", { name: "Run", exact: true }).click();

  await expectState(page, "failed");
  const groups = page.getByRole("region", { name: "Results" }).getByRole("article");
  await expect(groups).toHaveText([/194 nodes.*openssl 3\.0\.11 is/s, /4 nodes.*3\.0\.9/s, /2 nodes.*no space left/s]);
  await expect(groups.nth(1).locator("mark")).toHaveText(["3.0.9"]);
  await expect(groups.nth(2).getByRole("link")).toHaveText(["web107", "web150"]);
  expect((await download(page, "Output as CSV")).filter((line) => line.startsWith("command,"))).toHaveLength(200);
  await expectAccessible(page, "run-now-results");

  await page.getByRole("link", { name: "Run again on 2 that failed…" }).click();
  await expect(preview).toContainText("This workflow would run on 2 nodes");
  await expect(preview.locator("pre")).toHaveText(command);
  rmSync(site.path("web107.broken"));
  rmSync(site.path("web150.broken"));
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expectState(page, "succeeded");
  await expect(groups).toHaveText([/2 nodes.*web107.*web150.*openssl 3\.0\.11/s]);
});
