import { execFileSync } from "node:child_process";
import { Fleet, numbered, previewOn, start } from "../support/fleet.js";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

test.use({ config: '[ca]\nlifetime = "25d"' });

test("certificate expiry", async ({ page, site }) => {
  const [fleet, agents] = [new Fleet(site), numbered("web", 200)];
  const serials = async () => (await site.api("certificates?state=signed&search=web&limit=1000")).items;
  await fleet.enrol(agents);
  for (const name of [...numbered("old", 6), ...numbered("dead", 3)]) {
    site.issue(name, "--lifetime=25d");
    await fleet.report(name, name.startsWith("dead") ? 60 * 24 * 10 : 5);
  }

  await test.step("one view splits them, and those that renew themselves raise no alarm", async () => {
    await open(page, site, "/");
    await expect(page.getByRole("heading", { name: "6 to renew" })).toBeVisible();
    await page.getByRole("link", { name: "Expiry", exact: true }).click();
    for (const kind of ["CA", "CRL", "This server"])
      await expect(page.getByRole("cell", { name: kind, exact: true }).first()).toBeVisible();
    await expectAccessible(page, "expiry");
    // The Puppet Server's is manual too, and far off.
    for (const [renewal, count] of Object.entries({ manual: 7, unused: 3, automatic: 200 })) {
      expect((await site.api(`expiries?renewal=${renewal}`)).total).toBe(count);
      await page.locator(`.tabs a[href*="renewal=${renewal}"]`).click();
      await expect(page.locator("td .badge", { hasText: renewal })).toHaveCount(Math.min(count, 100));
    }
  });

  await test.step("they renew in batches, and none converges", async () => {
    const before = new Set((await serials()).map(({ serial }) => serial));
    await previewOn(page, 'role = "web"', "renew");
    await expect(page.getByText("Wave 10")).toBeVisible();
    await start(page);
    await expectState(page, "succeeded");
    expect((await serials()).filter(({ serial }) => !before.has(serial))).toHaveLength(200);
    expect(fleet.did("converge")).toEqual([]);
  });

  await test.step("the CRL is refreshed, and a revoked node is refused", async () => {
    await fleet.enrolPuppet("compiler1");
    await site.untilOnline(201);
    const [{ serial }] = (await site.api("certificates?state=signed&name=web200")).items;
    const crl = () => execFileSync("openssl", ["crl", "-text", "-in", site.path("compiler1-puppet/ssl/crl.pem")]);
    await open(page, site, "/certificates?search=web200");
    const row = page.getByRole("row", { name: /^web200 signed/ }).first();
    await row.getByText("Revoke", { exact: true }).click();
    await row.getByRole("button", { name: "Revoke it" }).click();
    await site.untilOnline(200);
    expect(crl().toString()).not.toContain(serial);
    await expect.poll(() => site.read("web200.log")).toContain("revoked");
    await open(page, site, "/certificates/expiry");
    await page.getByRole("link", { name: "Refresh CRLs on nodes…" }).click();
    await page.getByLabel("Only these nodes").fill('name = "compiler1"');
    await page.keyboard.press("Enter");
    await expect(page.getByRole("heading", { name: /would run on 1 node/ })).toBeVisible();
    await start(page);
    await expectState(page, "succeeded");
    expect(crl().toString()).toContain(serial);
  });
});
