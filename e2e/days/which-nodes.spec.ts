import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { COMPILER, freePort, ROOT } from "../support/site.js";
import { expect, expectState, open, test } from "../support/test.js";

const PUPPET_PORT = await freePort();
const SELECTOR = 'class = "lab_web" and packages.openssl < "3.0.11"';
/** The fact from which the stock terminus takes a node's package inventory. */
const INVENTORY_FACT = `Facter.add(:_puppet_inventory_1) do
  setcode { { 'packages' => [['openssl', ENV['FACTER_openssl'], 'apt'], ['vim', '2:9.0', 'apt']] } }
end`;
const DPKG_DATABASE = "Package: openssl\nStatus: install ok installed\nVersion: 3.0.9-1\nArchitecture: all\n";
const CLASS_RULE = `{
  match-request: { path: "/puppet/v3/environment_classes", type: path, method: get }
  allow: "*", sort-order: 400, name: "thenward classes"
},`;

test.use({ config: `[puppet_server]\nurl = "https://localhost:${PUPPET_PORT}"\n` });

test("the nodes with a class and an old openssl are found, and become a workflow's nodes", async ({ page, site }) => {
  const lab = (command: string, ...words: string[]) =>
    promisify(execFile)(`${ROOT}/scripts/lab/puppet-lab`, [command, site.path("lab"), ...words]).catch((error) => {
      // Puppet exits with 2 when it has changed something.
      if (error.code !== 2) throw error;
    });
  const approve = (name: string) =>
    expect(async () => {
      await open(page, site, "/certificates");
      const request = page.getByRole("article", { name });
      for (const box of await request.getByRole("checkbox").all()) await box.check();
      await request.getByRole("button", { name: "Approve" }).click({ timeout: 2000 });
      await expect(request).toBeHidden();
    }).toPass();

  try {
    await test.step("a real Puppet Server compiles for three nodes", async () => {
      const fleet = `https://localhost:${site.fleetPort}`;
      const options = ["--port", `${PUPPET_PORT}`, "--ca-url", fleet, "--puppetdb-url", fleet];
      await lab("init", ...options);
      const production = site.path("lab/code/environments/production");
      mkdirSync(`${production}/modules/inventory/lib/facter`, { recursive: true });
      writeFileSync(`${production}/modules/inventory/lib/facter/inventory.rb`, INVENTORY_FACT);
      mkdirSync(site.path("lab/server/conf.d"), { recursive: true });
      const stock = readFileSync("/etc/puppet/puppetserver/conf.d/auth.conf", "utf8");
      writeFileSync(site.path("lab/server/conf.d/auth.conf"), stock.replace("rules: [", `rules: [${CLASS_RULE}`));
      await Promise.all([lab("up", ...options), approve(COMPILER)]);

      for (const [name, role, openssl] of [
        ["web1", "web", "3.0.9-1"],
        ["web2", "web", "3.0.15-1~deb12u1"],
        ["lb1", "lb", "3.0.9-1"],
      ]) {
        const facts = [`role=${role}`, `openssl=${openssl}`];
        await Promise.all([lab("agent", name, ...facts, "--", "--waitforcert", "1"), approve(name)]);
      }
    });

    await test.step("the selector finds one of them", async () => {
      await open(page, site, "/nodes");
      await page.getByRole("combobox", { name: /selector/i }).fill(SELECTOR);
      await page.keyboard.press("Enter");
      await expect(page.getByRole("button", { name: "Preview on all 1" })).toBeVisible();
      await expect(page.getByRole("row", { name: /web1/ })).toBeVisible();
    });

    await test.step("a workflow runs on that node alone", async () => {
      site.script("converge", 'echo "$NODE" >>converged');
      const ssl = site.path("lab/nodes/web1/ssl");
      mkdirSync(site.path("web1"));
      copyFileSync(`${ssl}/certs/web1.pem`, site.path("web1/cert.pem"));
      copyFileSync(`${ssl}/private_keys/web1.pem`, site.path("web1/key.pem"));
      writeFileSync(site.path("status"), DPKG_DATABASE);
      site.agent("web1", ["--no-puppet", "--converge-command", site.path("converge")], { DPKG_ADMINDIR: site.folder });
      await site.untilOnline(1);
      await page.getByRole("button", { name: "Preview on all 1" }).click();
      await page.getByRole("button", { name: /^Start/ }).click();
      await expectState(page, "succeeded");
      expect(site.read("converged")).toBe("web1\n");
    });

    await test.step("a class that the environment lacks is warned of before it is saved", async () => {
      await open(page, site, "/traits/pci?new=1");
      await page.getByRole("combobox", { name: "Rule" }).fill('name ~ "^web"');
      await page.getByLabel("Classes, in YAML").fill("[haproxy, lab_wbe]");
      await page.getByRole("button", { name: "Preview" }).click();
      await expect(page.getByText("has no class")).toHaveText(
        /production has no class “lab_wbe”. Did you mean “lab_web”/,
      );

      const role = await site.api("roles/x?preview=true", "PUT", "{ environment: nowhere, classes: [a] }");
      expect(role.warnings).toEqual(["Puppet Server has no environment “nowhere”"]);
    });
  } finally {
    await lab("down");
  }
});
