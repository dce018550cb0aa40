import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { Machines, MACHINES_CONFIG } from "../support/machines.js";
import { ROOT } from "../support/site.js";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

const NAMES = ["web1", "web2", "web3"];

test.use({ config: MACHINES_CONFIG });

test("two waves of patches on nodes with systemd and apt", async ({ page, site }) => {
  const machines = new Machines(site, 20, NAMES);
  const publish = (...words) =>
    execFileSync(`${ROOT}/scripts/lab/packages`, ["deb", machines.shared("repository"), ...words]);
  const bootOf = (name) => machines.run(name, "cat /proc/sys/kernel/random/boot_id");
  const upgradesOn = (name) => machines.run(name, "sed -n 's/.* upgrade \\(lab-.*\\):all/\\1/p' /var/log/dpkg.log");
  machines.up();
  try {
    await test.step("the Updates page shows what apt knows", async () => {
      publish("stable", "lab-kernel", "1");
      publish("stable-security", "lab-tls", "1");
      for (const name of NAMES) {
        machines.run(
          name,
          `printf 'deb [trusted=yes] file:/share/repository %s main\\n' stable stable-security >/etc/apt/sources.list
          apt-get update -qq && apt-get install -qq lab-tls ${name === "web2" ? "lab-kernel" : ""}`,
        );
      }
      await machines.installAgents();
      publish("stable", "lab-kernel", "2", "touch /run/reboot-required");
      publish("stable-security", "lab-tls", "2");
      for (const name of NAMES) machines.run(name, "apt-get update -qq");
      await expect.poll(async () => (await site.api("updates")).all.with_security_updates).toBe(3);
      await open(page, site, "/updates");
      await expect(page.getByRole("row", { name: /lab-kernel/ })).toBeVisible();
      await expectAccessible(page, "patching-updates");
    });

    const boots = NAMES.map(bootOf);
    let to = new Date(Date.now() + 3_600_000);
    await test.step("the canary is patched, and the second wave waits out its blackout", async () => {
      const blackout = { from: new Date(0), to, nodes: "name != 'web1'", reason: "Sale" };
      await site.api("blackouts/sale", "PUT", JSON.stringify(blackout));
      await open(page, site, "/workflows/patch/run?only=role%3D'web'&p.batch=1,2&p.soak=3s");
      await expect(page.getByRole("main")).toContainText("2 nodes would wait for the blackout “sale”");
      await expectAccessible(page, "patching-preview");
      await page.getByRole("button", { name: "Start", exact: true }).click();
      await expect(page.locator(".notice.warning")).toContainText("Waits on 2 nodes for the blackout “sale”");
      expect(NAMES.map(upgradesOn)).toEqual(["lab-tls 1 2\n", "", ""]);
      await expectAccessible(page, "patching-blackout");
      to = new Date(Date.now() + 5000);
      await site.api("blackouts/sale", "PUT", JSON.stringify({ ...blackout, to }));
      await expectState(page, "succeeded");
      expect(NAMES.filter((name, index) => bootOf(name) !== boots[index])).toEqual(["web2"]);
      await expectAccessible(page, "patching-done");
    });

    await test.step("the evidence agrees with dpkg's log", async () => {
      const link = page.getByRole("link", { name: "Download the evidence" });
      const [file] = await Promise.all([page.waitForEvent("download"), link.click()]);
      const { execution, nodes, history } = JSON.parse(readFileSync(await file.path(), "utf8"));
      expect(execution.started_by).toBe("ops");
      expect(nodes.map(({ node, wave }) => `${node} ${wave}`)).toEqual(["web1 1", "web2 2", "web3 2"]);
      for (const { node, packages, jobs } of nodes) {
        const changes = packages.map(({ name, before, after }) => `${name} ${before} ${after}`);
        expect(changes).toEqual(upgradesOn(node).trim().split("\n").sort());
        expect(new Date(jobs[0].started_at) >= to).toBe(node !== "web1");
      }
      expect(history.map(({ type }) => type)).toContain("step.blocked");
      const clean = { with_updates: 0, needing_reboot: 0, unknown: 0 };
      await expect.poll(async () => (await site.api("updates")).all).toMatchObject(clean);
    });
  } finally {
    machines.down();
  }
});
