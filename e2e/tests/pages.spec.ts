import { expect, expectAccessible, expectState, open, run, test } from "../support/test.js";

const PAGES = [
  "/",
  "/nodes",
  "/nodes/db1.demo.test",
  "/nodes/proxy01.sample.test?tab=exports",
  "/nodes/db1.demo.test/runs/1",
  "/facts?path=os.name",
  "/roles",
  "/roles/shop?try=1&match=name~'1'",
  "/sources",
  "/servers",
  "/timeline/code",
  "/timeline/resources",
  "/certificates",
  "/certificates/tokens",
  "/certificates/images",
  "/certificates/policy",
  "/certificates/expiry",
  "/timeline?open=postgres",
  "/workflows",
  "/workflows/tomcat-after-mysql",
  "/workflows/rolling-patch/run",
  "/workflows/rolling-patch/history",
  "/executions",
  "/executions/1",
  "/events",
  "/events/1",
  "/automation",
  "/automation/subscriptions",
  "/automation/destinations",
  "/nodes/shop03.sample.test/decommission",
  "/search?text=shop0",
];

test("every page is accessible in both themes, and fits a phone", async ({ page, demo }) => {
  await open(page, demo, "/executions/1");
  await expectState(page, "succeeded");
  for (const path of PAGES) {
    await open(page, demo, path);
    await expectAccessible(page);
  }
  await page.setViewportSize({ width: 390, height: 900 });
  await open(page, demo, "/servers");
  await expect(page.getByRole("navigation").getByRole("link", { name: "Servers" })).toBeInViewport({ ratio: 1 });
});

test("links move between pages, and filters live in the URL", async ({ page, demo }) => {
  await open(page, demo, "/");
  for (const section of [
    "Facts",
    "Roles",
    "Sources",
    "Servers",
    "Certificates",
    "Timeline",
    "Workflows",
    "Executions",
    "Events",
    "Automation",
    "Groups",
    "Machines",
    "Overview",
    "Nodes",
  ]) {
    await page.getByRole("navigation").getByRole("link", { name: section }).first().click();
    await expect(page.getByRole("heading", { level: 1 })).toHaveText(section);
  }
  await page.getByLabel("Selector").fill('rol = "tomcat"');
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("Did you mean “role”?");
  await page.getByLabel("Selector").fill('role = "tomcat"');
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "4 nodes" })).toBeVisible();
  await page.reload();
  await page.getByRole("link", { name: "app3.demo.test" }).click();
  await page.getByRole("main").getByRole("link", { name: "Facts", exact: true }).click();
  await page.getByLabel("Search this node’s facts").fill("rack");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("row")).toHaveText(["FactValue", "rackb"]);
});

test("one box jumps to any node, role, workflow or execution", async ({ page, demo }) => {
  await open(page, demo, "/");
  const [box, title] = [page.getByRole("search", { name: "Everything" }), page.getByRole("heading", { level: 1 })];
  await page.keyboard.press("/");
  await page.keyboard.type("DB1.");
  await expect(box.getByRole("link")).toHaveText([/db1.demo.test/]);
  await expectAccessible(page, "jump");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(title).toContainText("db1.demo.test");
  for (const [text, path] of [
    ["shop", "/roles/shop"],
    ["rolling-p", "/workflows/rolling-patch"],
    ["#1", "/executions/1"],
  ]) {
    await expect(page.getByLabel("Jump to")).toHaveValue("");
    await page.getByLabel("Jump to").fill(text);
    await page.keyboard.press("Enter");
    await expect(page).toHaveURL(demo.url + path);
  }
  await page.goto(`${demo.url}/search?text=shop`);
  await expect(page).toHaveURL(`${demo.url}/roles/shop`);
});

test("a new server leads to a first node and a first workflow", async ({ page, site }) => {
  const next = page.locator("ol .primary");
  await open(page, site, "/");
  await expect(next).toHaveText("Sources");
  await expectAccessible(page, "first-steps");
  site.script("converge", "exit 0");
  await site.nodes("web1");
  await expect(next).toHaveText("Draw one");
  await site.api("workflows/converge/executions", "POST");
  await expect(page.getByText("First steps")).toBeHidden();
});

test("neither a tick nor an open question passes to the row that takes its place", async ({ page, site }) => {
  await site.nodes("web2");
  await open(page, site, "/nodes");
  await page.getByRole("checkbox", { name: "web2" }).check();
  site.issue("web1");
  site.agent("web1", ["--no-puppet"]);
  await expect(page.getByRole("checkbox", { name: "web1" })).not.toBeChecked();

  await open(page, site, "/certificates");
  const [first, confirm] = [page.getByRole("row").nth(1), page.getByRole("button", { name: "Revoke it" })];
  await first.getByText("Revoke", { exact: true }).click();
  await expect(confirm).toBeVisible();
  site.issue("web3");
  await expect(first).toContainText("web3");
  await expect(confirm).toBeHidden();
});

test("a lost connection is shown", async ({ page, site }) => {
  await open(page, site, "/nodes");
  await expect(page.getByText("No nodes yet")).toBeVisible();
  site.stopServer();
  await expect(page.getByRole("alert")).toContainText("connection to the server is lost");
});

test.describe("with no script", () => {
  test.use({ javaScriptEnabled: false });

  test("a role's rule is previewed and saved, and a Chef token is shown", async ({ page, site }) => {
    await site.nodes("web1");
    await page.goto(`${site.url}/roles/front`);
    await page.getByRole("textbox", { name: "Rule" }).fill('name ~ "^web"');
    await page.getByRole("button", { name: "Preview" }).click();
    await expect(page.getByRole("row", { name: "web1 web front" })).toBeVisible();
    await page.getByRole("button", { name: "Save this rule" }).click();
    await expect(page.getByText("1 by rule")).toBeVisible();

    await page.goto(`${site.url}/sources`);
    await page.getByRole("button", { name: "Make a token" }).click();
    await expect(page.getByRole("status")).toContainText('data_collector.token "thc_');
  });

  test("a node is approved, and a workflow is written and started", async ({ page, site }) => {
    site.script("converge", "exit 2");
    site.agent("web1", ["--no-puppet", "--converge-command", site.path("converge"), "--fact=role=web"]);
    await expect.poll(async () => (await site.api("certificates")).total).toBe(1);
    await page.goto(`${site.url}/certificates`);
    await page.getByRole("button", { name: "Approve" }).click();
    await site.untilOnline(1);

    await page.goto(`${site.url}/workflows`);
    await page.getByLabel("Name of a new workflow").fill("plain");
    await page.getByRole("button", { name: "New workflow" }).click();
    await page.getByLabel("YAML").fill('steps:\n  web:\n    nodes: role = "web"\n    do: converg\n');
    await page.getByRole("button", { name: "Save" }).click();
    await expect(page.getByRole("alert")).toContainText("Line 4: Unknown action “converg”. Did you mean “converge”?");
    await page.goBack();
    await page.getByLabel("YAML").fill((await page.getByLabel("YAML").inputValue()).replace("converg", "converge"));
    await page.getByRole("button", { name: "Save" }).click();
    await run(page);
    await expect.poll(() => site.api("executions")).toMatchObject({ items: [{ state: "succeeded" }] });
  });
});
