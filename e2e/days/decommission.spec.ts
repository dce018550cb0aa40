import { rmSync } from "node:fs";
import { Fleet, numbered, start } from "../support/fleet.js";
import { expect, expectAccessible, expectState, open, test } from "../support/test.js";

test("decommission", async ({ page, site }) => {
  const [fleet, tomcat] = [new Fleet(site), numbered("tomcat", 200)];
  const members = ["and", ["=", "type", "Member"], ["=", "exported", true], ["not", ["=", "certname", "haproxy001"]]];
  await fleet.enrol(["haproxy001", "monitor001"]);
  await fleet.enrol(numbered("mysql", 2), () => ({ rack: "old" }));
  await fleet.enrol(tomcat, (_, index) => ({ rack: index < 58 ? "old" : "new" }));
  for (const name of ["retire-rack", "converge-in-order"]) await fleet.example(name);
  for (const name of tomcat) await site.compile(name, [{ type: "Member", title: name, exported: true, tags: [] }]);
  await site.compile("haproxy001", [], members);
  await fleet.report("tomcat001", 30);

  await test.step("the preview shows the impact, and it starts only with the right count typed", async () => {
    await open(page, site, "/workflows/retire-rack/run?p.rack=old");
    const impact = page.getByRole("region", { name: "Impact" });
    await expect(impact.getByRole("listitem")).toContainText([
      "Revokes 60 certificates",
      /Withdraws 58 exports.*haproxy001/,
      /Leaves 1 role without nodes.*mysql/,
      /Leaves 1 workflow without nodes.*converge-in-order/,
    ]);
    await expectAccessible(page, "impact");
    await impact.getByRole("textbox").fill("6");
    await page.getByRole("button", { name: "Start", exact: true }).click();
    await expect(page.getByRole("alert")).toContainText("The workflow would remove 60 nodes, and not 6");
    await page.reload();
    await impact.getByRole("textbox").fill("60");
    await start(page);
  });

  await test.step("services stop from the outside in, and then the front converges without them", async () => {
    await expectState(page, "succeeded");
    expect(fleet.did("drain")).toHaveLength(58);
    expect(fleet.did("stop").slice(58).sort()).toEqual(["mysql001", "mysql002"]);
    expect(fleet.did("converge").sort()).toEqual(["haproxy001", "monitor001"]);
    expect((await site.api("certificates?state=revoked")).total).toBe(60);
    expect(await site.compile("haproxy001", [], members)).toHaveLength(142);
    await site.untilOnline(144);
  });

  await test.step("a late report raises a warning, and does not revive the node", async () => {
    await fleet.report("tomcat001", 0);
    await page.getByLabel("Jump to").fill("tomcat001");
    await page.keyboard.press("Enter");
    await expect(page.getByText("The node reported a run after it was decommissioned")).toBeVisible();
    expect((await site.api("nodes")).total).toBe(144);
  });

  await test.step("the name is reused by a new node, which inherits no approval", async () => {
    await site.stopAgent("tomcat001");
    rmSync(site.path("tomcat001"), { recursive: true });
    site.agent("tomcat001", ["--no-puppet"]);
    await open(page, site, "/certificates");
    await page.getByRole("article", { name: "tomcat001" }).getByRole("button", { name: "Approve" }).click();
    await site.untilOnline(145);
    await open(page, site, "/nodes/tomcat001");
    await expect(page.getByText("the runs below are from the previous machine")).toBeVisible();
    expect(await site.api("nodes/tomcat001")).toMatchObject({ role: null, state: "new" });
  });
});
