import { readFileSync, writeFileSync } from "node:fs";
import { freePort, ROOT } from "../support/site.js";
import { expect, expectState, open, run, test } from "../support/test.js";

test("real Puppet starts MariaDB, and Tomcat only once MariaDB answers", async ({ page, site }) => {
  const [mysqlPort, tomcatPort] = [await freePort(), await freePort()];
  const manifest = (role) => readFileSync(`${ROOT}/e2e/site/${role}.pp`, "utf8");
  const jobs = async (id) => (await site.api(`executions/${id}/jobs`)).items;
  const start = async () => {
    await open(page, site, "/workflows/tomcat-after-mysql");
    await run(page);
  };

  try {
    await test.step("two machines ask to join, and are approved", async () => {
      await open(page, site, "/certificates");
      for (const [name, role] of [
        ["db1", "mysql"],
        ["app1", "tomcat"],
      ]) {
        writeFileSync(site.path(`${role}.pp`), manifest(role));
        site.agent(name, ["--puppet", `${ROOT}/scripts/lab/puppet`, "--puppet-manifest", site.path(`${role}.pp`)], {
          LAB_NODE_HOME: site.path(`${name}-puppet`),
          RUBYLIB: `${ROOT}/scripts/lab/facter`,
          FACTER_role: role,
          FACTER_lab_root: site.folder,
          FACTER_mysql_port: `${mysqlPort}`,
          FACTER_tomcat_port: `${tomcatPort}`,
        });
        const request = page.getByRole("article", { name });
        expect(await request.locator(".fingerprint").textContent()).toBe(
          site.read(`${name}.log`).match(/fingerprint is (\S+)/)[1],
        );
        await request.getByRole("button", { name: "Approve" }).click();
        await expect(request).toBeHidden();
      }
      await site.untilOnline(2);
      const example = readFileSync(`${ROOT}/examples/tomcat-after-mysql.yaml`, "utf8");
      await site.api(
        "workflows/tomcat-after-mysql",
        "PUT",
        example.replace("3306", mysqlPort).replace("8080", tomcatPort),
      );
    });

    await test.step("with MariaDB's manifest broken, Tomcat gets no job and the page says why", async () => {
      writeFileSync(site.path("mysql.pp"), `${manifest("mysql")}\ninclude no_such_class\n`);
      await start();
      await expectState(page, "failed");
      await expect(page.getByRole("row", { name: /^mysql failed/ })).toContainText(
        "Could not find class ::no_such_class",
      );
      await expect(page.getByRole("row", { name: /^tomcat skipped/ })).toContainText(
        "Not started: “mysql” did not succeed",
      );
      expect((await jobs(1)).map((job) => job.node)).toEqual(["db1"]);
    });

    await test.step("with it mended, both come up in order", async () => {
      writeFileSync(site.path("mysql.pp"), manifest("mysql"));
      await start();
      await expect(page.getByRole("row", { name: /^tomcat waiting/ })).toContainText("Waits for “mysql”");
      await page
        .getByRole("row", { name: /^db1/ })
        .getByRole("link", { name: /converge/ })
        .click();
      await expect(page.getByRole("region", { name: "Job output" })).toContainText("Service[lab-mariadb]", {
        timeout: 120_000,
      });
      await expectState(page, "succeeded");

      expect(await (await fetch(`http://127.0.0.1:${tomcatPort}/`)).text()).toContain("MariaDB");
      const [, ready, tomcat] = await jobs(2);
      expect((await site.api(`executions/2/jobs/${ready.id}/output`)).text).toMatch(/not ready[^]*: ready/);
      expect(Date.parse(tomcat.queued_at)).toBeGreaterThanOrEqual(Date.parse(ready.finished_at));
    });
  } finally {
    for (const pid of [site.read("mariadb/pid"), site.read("tomcat/pid")].filter(Boolean))
      process.kill(Number(pid), "SIGKILL");
  }
});
