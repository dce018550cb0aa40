import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { Fleet, numbered } from "../support/fleet.js";
import { expect, expectAccessible, open, test } from "../support/test.js";

const CAP = 5;

test.use({ config: `[server]\nmax_runs = ${CAP}` });

test("scale-out", async ({ page, site }) => {
  const [fleet, tomcat] = [new Fleet(site), numbered("tomcat", 40)];
  const runsOf = (name) => fleet.did("converge").filter((other) => other === name).length;
  mkdirSync(site.path("compiling"));
  site.script(
    "converge",
    'touch "compiling/$NODE"; ls compiling | wc -l >>crowd; sleep 0.3; rm "compiling/$NODE"; echo "$NODE converge" >>log',
  );
  await fleet.enrol(["mysql001", "haproxy001", "monitor001", ...numbered("worker", 160)]);
  await fleet.example("new-tomcats");
  await fleet.example("front-follows-tomcats", (text) => text.replace("15m", "45s"));
  const wishes = { role: "tomcat", environment: "production", expires_in: "15m" };
  const tokens = await Promise.all(tomcat.map(() => fleet.token(wishes)));

  await test.step("a request for the name “puppet” is held, and approved by the fingerprint on screen", async () => {
    const enrolling = fleet.askAsPuppet("odd", await fleet.token(wishes), "--dns_alt_names=puppet");
    await open(page, site, "/certificates");
    const request = page.getByRole("article", { name: "odd" });
    await expect(request).toContainText(/This request also asks for the names.*puppet/, { timeout: 90_000 });
    await expectAccessible(page, "held-request");
    const fingerprint = await request.locator(".fingerprint").innerText();
    await request.getByLabel("Allow the alternative names").check();
    await request.getByRole("button", { name: "Approve" }).click();
    expect(await enrolling).toContain(fingerprint);
  });

  await test.step("new nodes are signed unattended, and wait for MySQL", async () => {
    writeFileSync(site.path("mysql001.down"), "");
    tomcat.slice(0, 36).forEach((name, index) => fleet.boot(name, tokens[index]));
    await fleet.untilOnline();
    await open(page, site, "/executions/1");
    await expect(page.getByRole("row", { name: /^tomcat waiting/ })).toContainText("Waits for “mysql”");
    expect(fleet.did("converge")).toEqual([]);
    expect(await site.api("nodes/tomcat001")).toMatchObject({ role: "tomcat", environment: "production" });
  });

  await test.step("at 36 the front runs once, and the stragglers cause one more run", async () => {
    rmSync(site.path("mysql001.down"));
    await expect.poll(() => runsOf("haproxy001") + runsOf("monitor001"), { timeout: 90_000 }).toBe(2);
    expect(fleet.did("converge").slice(0, 36).sort()).toEqual(tomcat.slice(0, 36));
    tomcat.slice(36).forEach((name, index) => fleet.boot(name, tokens[36 + index]));
    await expect.poll(() => runsOf("haproxy001") + runsOf("monitor001"), { timeout: 90_000 }).toBe(4);
    expect(tomcat.map(runsOf)).toEqual(tomcat.map(() => 1));
    expect(Math.max(...site.read("crowd").trim().split("\n").map(Number))).toBeLessThanOrEqual(CAP);
    await open(page, site, "/executions?workflow=front-follows-tomcats");
    await expect(page.getByRole("row", { name: /automatic succeeded/ })).toHaveCount(2);
  });
});
