import { existsSync, rmSync, writeFileSync } from "node:fs";
import { download, filter, Fleet, numbered, previewOn, start } from "../support/fleet.js";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

const PENDING = 'role in ["mysql", "tomcat"] and updates > 0';

test("patch night", async ({ page, site, browser }) => {
  const [fleet, mysql, tomcat] = [new Fleet(site), numbered("mysql", 4), numbered("tomcat", 200)];
  const isDisabled = (name) => existsSync(site.path(`${name}/disabled.lock`));
  await fleet.enrol(mysql, (name) => ({ is_primary: `${name === "mysql002"}` }));
  for (const name of tomcat.slice(198)) writeFileSync(site.path(`${name}.patched`), "");
  await fleet.enrol(tomcat, (_, index) => ({ rack: "abcd"[index % 4] }));
  await expect.poll(async () => (await site.api("updates")).all.unknown).toBe(0);
  await fleet.example("patch-night", (text) => text.replaceAll(/^ *window: .*\n/gm, ""));
  await fleet.report("tomcat005", 3000);
  const { token } = await site.api("tokens", "POST", JSON.stringify({ name: "lead", rights: { access: "operator" } }));
  const leadsBrowser = await browser.newContext({ extraHTTPHeaders: { authorization: `Bearer ${token}` } });
  const lead = await leadsBrowser.newPage();
  const startAndApprove = async (id, canaries, waves, lastNode) => {
    await open(page, site, `/workflows/patch-night/run?p.canaries=${canaries}`);
    await expect(page.getByRole("region", { name: "Preview" })).toContainText("Wave 1");
    await page.getByRole("button", { name: "Freeze these nodes and start" }).click();
    await expect(page.getByRole("region", { name: "Approval" })).toContainText("someone else must approve");
    await expect(page.getByRole("button", { name: "Approve" })).toBeHidden();
    await open(lead, site, `/executions/${id}`);
    await lead.getByText(waves).click();
    await expect(lead.locator("details[open] .wave").last()).toContainText(lastNode);
    await expectAccessible(lead, "approval");
    await lead.getByRole("button", { name: "Approve" }).click();
  };

  await test.step("the list says who is silent or disabled, and why", async () => {
    await open(page, site, "/");
    await previewOn(page, 'name = "tomcat200"', "disable");
    await page.getByLabel(/^reason/).fill("Heap dump under way");
    await page.getByLabel(/^owner/).fill("java-team");
    await page.keyboard.press("Enter");
    await expect(page).toHaveURL(/java-team/);
    await start(page);
    await expectState(page, "succeeded");
    await open(page, site, "/nodes");
    await filter(page, PENDING);
    await expect(page.getByRole("heading", { name: "202 nodes" })).toBeVisible();
    await expect(page.getByRole("row", { name: /tomcat005 silent/ })).toBeVisible();
    await filter(page, 'name = "tomcat200"');
    await expect(page.getByRole("row", { name: /tomcat200/ })).toContainText("Heap dump under way");
  });

  await test.step("a second person approves the frozen waves, and two failures stop them", async () => {
    for (const name of ["tomcat030", "tomcat031"]) writeFileSync(site.path(`${name}.patch.broken`), "");
    await startAndApprove(2, "mysql001,tomcat001", "3 nodes in 3 waves", "mysql002");
    await expectState(page, "failed");
    const patched = fleet.did("patch");
    expect(patched.slice(0, 2).sort()).toEqual(["mysql001", "tomcat001"]);
    expect(patched.slice(2, 5)).toEqual(["mysql003", "mysql004", "mysql002"]);
    expect(patched.length).toBeLessThan(50);
    expect(
      site
        .read("log")
        .match(/(?<=^mysql002 )\w+/gm)
        .join(" "),
    ).toBe("drain patch reboot converge health undrain");
  });

  await test.step("one is mended and retried, the other is skipped, and the rest resume", async () => {
    rmSync(site.path("tomcat030.patch.broken"));
    await open(page, site, "/executions/2?state=failed");
    await expectAccessible(page, "patch-night-failed");
    for (const [name, button] of [
      ["tomcat030", "Retry it"],
      ["tomcat031", "Skip it"],
    ]) {
      const row = page.getByRole("row", { name: new RegExp(`^${name} tomcat`) });
      await row.getByText("Retry or skip").click();
      await row.getByLabel("Note").fill(`Looked at ${name}`);
      await row.getByRole("button", { name: button }).click();
      await expect(row).toBeHidden();
    }
    await page.getByRole("button", { name: "Resume" }).click();
    await expectState(page, "succeeded");
    expect(new Set(fleet.did("undrain")).size).toBe(201);
    const rows = await download(page, "Results as CSV");
    expect(rows.filter((row) => /^tomcat,.*succeeded/.test(row))).toHaveLength(196);
    expect(rows.find((row) => row.startsWith("tomcat,tomcat031"))).toMatch(/skipped.*Looked at tomcat031/);
  });

  await test.step("a cancel enables what this execution disabled, and nothing else", async () => {
    for (const name of ["mysql001", "tomcat002"]) writeFileSync(site.path(`${name}.patch.slow`), "");
    await startAndApprove(3, "mysql001,tomcat002", "2 nodes in 1 wave", "tomcat002");
    await expect.poll(() => isDisabled("mysql001") && isDisabled("tomcat002")).toBe(true);
    await page.getByText("Cancel", { exact: true }).click();
    await page.getByRole("button", { name: "Cancel the execution" }).click();
    await expectState(page, "cancelled");
    expect([...mysql, ...tomcat].filter(isDisabled)).toEqual(["tomcat200"]);
  });
  await leadsBrowser.close();
});
