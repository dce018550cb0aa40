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
  await expect(page.getByRole("status", { name: "Trial" })).toContainText("would have started this workflow 1 time");
  await page.getByRole("button", { name: "Save" }).click();
  await expect.poll(async () => (await site.api("triggers")).total).toBe(1);

  await open(page, site, "/automation");
  await page.getByRole("button", { name: "Pause all automation" }).click();
  await expect(page.getByText("Resume automation")).toBeVisible();
  await open(page, site, "/nodes/web1");
  await page.getByRole("link", { name: /Decommission/ }).click();
  await expect(page.getByText("The node's agent is connected")).toBeVisible();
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
  await expect(page.getByRole("row", { name: /a test/ })).toContainText("The destination answered 401");
});

test("each destination's form holds its own values, and a new one replaces none", async ({ page, site }) => {
  const url = `${site.url}/api/v1/notices`;
  await site.api("destinations/chat", "PUT", JSON.stringify({ url, events: ["run.failed"], format: "chat" }));
  await open(page, site, "/automation/destinations");
  await page.getByLabel("Name").fill("chat");
  await page.getByLabel("URL").fill(`${url}?secret`);
  expect(await page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain("secret");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByText("The destination “chat” exists already")).toBeVisible();
  await page.getByLabel("Name").fill("cmdb");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByLabel("Name")).toHaveValue("");

  await page.getByRole("row", { name: /^chat/ }).getByRole("link", { name: "Edit" }).click();
  await expect(page.getByLabel("URL")).toHaveValue("");
  await expect(page.getByLabel("Events")).toHaveValue("run.failed");
  await page.getByLabel("Events").fill("ca.*");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("row", { name: /^chat/ })).toContainText("ca.*, as chat");
  await expect(page.getByRole("row", { name: /^cmdb/ })).toContainText("only HTTP steps");
});

test("on a phone, events and triggers are read without scrolling sideways", async ({ page, site }) => {
  const name = "patch-every-database-in-the-second-data-centre";
  await site.api(`workflows/${name}`, "PUT", "steps: { a: { wait: 1s } }\ntriggers: { cron: 30 2 * * * }");
  await page.setViewportSize({ width: 390, height: 800 });
  for (const [path, text] of [
    ["/automation", "Next at"],
    ["/events?type=workflow.*", name],
  ]) {
    await open(page, site, path);
    await expect(page.getByText(text)).toBeInViewport({ ratio: 1 });
    expect(await page.locator(".scroll").evaluate((table) => table.scrollWidth - table.clientWidth)).toBe(0);
  }
});
