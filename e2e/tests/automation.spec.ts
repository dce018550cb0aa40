import { expect, open, test } from "../support/test.js";

const FILE = "# Ours\nsteps:\n  run:\n    nodes: role = 'lb'\n    do: converge\n";

test("a trigger is drawn, tried, held by the pause switch, and traced from its event", async ({ page, site }) => {
  site.script("converge", "exit 0");
  await site.nodes("lb1", "web1");
  await site.api("workflows/follow", "PUT", FILE);
  await open(page, site, "/workflows/follow");
  await page.getByRole("button", { name: "On an event" }).click();
  const trigger = page.getByRole("group", { name: "Trigger 1" });
  for (const [label, value] of [
    ["Event", "node.decommissioned, node.seen"],
    ["Of these nodes", 'role = "web"'],
    ["Debounce", "100ms"],
  ]) {
    await trigger.getByLabel(label, { exact: true }).fill(value);
    await page.keyboard.press("Tab");
    await expect(page.locator(".editor")).toHaveAttribute("aria-busy", "false");
  }
  await expect(page.getByLabel("YAML")).toHaveValue(/^# Ours[^]*debounce: 100ms/);
  await page.getByRole("button", { name: "Try on past events" }).click();
  await expect(page.getByRole("status", { name: "Trial" })).toContainText("would have started it 1 time");
  await page.getByRole("button", { name: "Save" }).click();
  await expect.poll(async () => (await site.api("triggers")).total).toBe(1);

  await open(page, site, "/automation");
  await page.getByRole("button", { name: "Pause all automation" }).click();
  await expect(page.getByText("Resume automation")).toBeVisible();
  await open(page, site, "/nodes/web1");
  await page.getByRole("link", { name: /Decommission/ }).click();
  await expect(page.getByText("Its agent is connected")).toBeVisible();
  await page.getByLabel("Reason").fill("<b>Replaced</b>");
  await page.getByRole("button", { name: "Decommission" }).click();
  await expect(page.getByText("<b>Replaced</b>")).toBeVisible();

  await open(page, site, "/automation");
  await expect(page.getByRole("row", { name: /workflow:follow:1/ })).toContainText("1 event gathered");
  await page.getByText("Resume automation").click();
  await page.getByRole("button", { name: "Act on them" }).click();
  await open(page, site, "/events?type=node.decommissioned");
  await page.getByRole("link", { name: /web1 was decommissioned/ }).click();
  await page.getByRole("link", { name: "follow #1" }).click();
  await expect(page.getByRole("link", { name: /web1 was decommissioned/ })).toBeVisible();
});

test("events appear as they happen, and a destination is added and tested", async ({ page, site }) => {
  await open(page, site, "/events?node=web1");
  await expect(page.getByText("No such events")).toBeVisible();
  await site.nodes("web1");
  await expect(page.getByRole("link", { name: "web1 is online" })).toBeVisible();

  await open(page, site, "/automation/destinations");
  await page.getByLabel("Name").fill("self");
  await page.getByLabel("URL").fill(`${site.url}/api/v1/automation/pause`);
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("status")).toContainText("whsec_");
  await page.getByRole("button", { name: "Test" }).click();
  await expect(page.getByRole("row", { name: /a test/ })).toContainText("It answered 401");
});
