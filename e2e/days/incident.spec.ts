import { writeFileSync } from "node:fs";
import { download, filter, Fleet, numbered, previewOn, start } from "../support/fleet.js";
import { ROOT } from "../support/site.js";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

const POOL = "File[/etc/pool.conf]";

function badRun(message: string, fields: object = {}): object {
  const logs = [{ level: "err", source: "Puppet", message }];
  return { status: "failed", configuration_version: "bad", producer: "compiler2", logs, ...fields };
}

function changingThePool(): object {
  const timestamp = new Date().toISOString();
  const events = [{ status: "success", timestamp, property: "content", old_value: "size=50", new_value: "size=0" }];
  return { resources: [{ resource_type: "File", resource_title: "/etc/pool.conf", timestamp, events }] };
}

test("a bad merge", async ({ page, site }) => {
  const [fleet, mysql, tomcat] = [new Fleet(site), numbered("mysql", 5), numbered("tomcat", 200)];
  await fleet.enrol(tomcat);
  // The database tier has real Puppet, whose manifest is the code after the revert.
  writeFileSync(site.path("site.pp"), `file { "${site.folder}/\${facts['id_here']}.conf": content => 'size=50' }`);
  for (const name of mysql) {
    const puppet = ["--puppet", `${ROOT}/scripts/lab/puppet`, "--puppet-manifest", site.path("site.pp")];
    site.agent(name, [...puppet, `--token=${await fleet.token({ role: "mysql" })}`], {
      LAB_NODE_HOME: site.path(`${name}-puppet`),
      RUBYLIB: `${ROOT}/scripts/lab/facter`,
      FACTER_id_here: name,
    });
  }
  // These agents run Puppet before they connect, which is slow on a busy machine.
  await site.untilOnline(205, 300_000);
  await fleet.example("converge-in-order");
  const affected = [...mysql, ...tomcat.slice(0, 55)];
  for (const [index, name] of [...mysql, ...tomcat].entries()) {
    await fleet.report(name, 45);
    if (index < 60) await fleet.report(name, 15, badRun(`The pool of ${name} did not start`, changingThePool()));
    else if (index < 100) await fleet.report(name, 14, badRun("Could not find the package jdk99"));
    else if (index < 120) await fleet.report(name, 13, badRun("Duplicate declaration of User[app]"));
    else if (index < 195) {
      const cached = { status: "unchanged", cached_catalog_status: "on_failure", configuration_version: "good" };
      await fleet.report(name, 12, badRun("Could not retrieve catalog", cached));
    } else await fleet.report(name, 11);
  }

  await test.step("the front page has three causes and the cached catalogs, tied to a version and a compiler", async () => {
    await open(page, site, "/");
    await expect(page.getByRole("link", { name: /nodes failing/ })).toHaveText([/^60/, /^40/, /^20/]);
    await expect(page.getByRole("link", { name: "75 nodes on a cached catalog" })).toBeVisible();
    await expect(page.getByRole("listitem").filter({ hasText: "60 nodes failing" })).toContainText(
      "with bad, all through compiler2",
    );
    await expectAccessible(page, "incident-overview");
    await open(page, site, "/timeline?minutes=60");
    await page.getByRole("link", { name: "Zoom in", exact: true }).click();
    await page.getByRole("link", { name: "Later" }).click();
    await expect(page.getByRole("link", { name: /bad/ })).toBeVisible();
    await page.reload();
    await expect(page.getByRole("link", { name: /bad/ })).toBeVisible();
  });

  await test.step("triggers are paused, and the database tier is disabled with an owner and an expiry", async () => {
    await open(page, site, "/automation");
    await page.getByRole("button", { name: "Pause all automation" }).click();
    await expect(page.getByText("ops has paused all automation")).toBeVisible();
    await previewOn(page, 'role = "mysql"', "disable");
    await page.getByLabel(/^reason/).fill("Bad merge");
    await page.getByLabel("owner").last().fill("dba");
    await page.keyboard.press("Enter");
    await expect(page).toHaveURL(/owner=dba/);
    await start(page);
    await expectState(page, "succeeded");
    await open(page, site, "/nodes/mysql001");
    await expect(page.getByText(/Bad merge.*dba.*until/)).toBeVisible();
  });

  await test.step("every node where it changed is listed, with its last good run beside", async () => {
    await open(page, site, `/timeline/resources?search=${POOL}`);
    await expect(page.getByRole("heading", { name: "Where it changed (60)" })).toBeVisible();
    await expectAccessible(page, "where-it-changed");
    await page
      .getByRole("row", { name: /^mysql001/ })
      .getByRole("link", { name: "Compare" })
      .click();
    await expect(page.locator(".beside > div")).toContainText(["unchanged", "size=50 → size=0"]);
    await expectAccessible(page, "two-runs");
  });

  await test.step("after the revert: a noop on five, then only the affected, in order", async () => {
    await previewOn(page, 'role = "mysql"', "enable");
    await page.getByLabel("owner").fill("dba");
    await page.keyboard.press("Enter");
    await expect(page).toHaveURL(/owner=dba/);
    await start(page);
    await expectState(page, "succeeded");
    await previewOn(page, 'role = "mysql"', "converge");
    await page.getByLabel("Noop").check();
    await expect(page).toHaveURL(/noop/);
    await start(page);
    await expectState(page, "succeeded");
    await open(page, site, "/nodes/mysql001");
    await page.getByRole("row").getByRole("link", { name: "Compare" }).first().click();
    await expect(page.locator(".beside > div")).toContainText(["unchanged", "pending"]);

    for (const state of ["changed", "unchanged"]) {
      await open(page, site, `/timeline/resources?search=${POOL}`);
      await page.getByRole("button", { name: "List these nodes" }).click();
      await expect(page.getByRole("heading", { name: "60 nodes" })).toBeVisible();
      await previewOn(page, null, "converge-in-order");
      await start(page);
      await expectState(page, "succeeded");
      await open(page, site, "/nodes");
      await filter(page, `role = "mysql" and state = "${state}"`);
      await expect(page.getByRole("heading", { name: "5 nodes" })).toBeVisible();
    }
    expect([...new Set(fleet.did("converge"))].sort()).toEqual(affected.slice(5));
    const [database, application] = (await site.api("executions/4")).steps;
    expect(Date.parse(application.started_at)).toBeGreaterThanOrEqual(Date.parse(database.finished_at));
  });

  await test.step("the timeline and the audit log are exported", async () => {
    await open(page, site, "/timeline?minutes=60");
    const rows = (await download(page, "CSV")).map((row) => row.split(","));
    const failed = rows.filter(([, , kind, , what]) => kind === "runs" && what === "failed");
    expect(failed.reduce((sum, row) => sum + Number(row[5]), 0)).toBe(120);
    await open(page, site, "/access/audit?action=automation.*");
    expect(await download(page, "CSV")).toEqual([expect.stringContaining("automation.paused")]);
  });
});
