import { operatorRoutes } from "../support/site.js";
import { expect, expectAccessible, expectState, open, run, test } from "../support/test.js";

const PAGES = [
  "/",
  "/nodes",
  "/nodes/db1.demo.test",
  "/nodes/proxy01.sample.test?tab=exports",
  "/nodes/db1.demo.test/runs/1",
  "/facts?path=os.name",
  "/nodes/shop01.sample.test?tab=packages",
  "/nodes/shop04.sample.test/compare?with=pg01.sample.test",
  "/query",
  "/query?query=package_inventory{package_name='openssl'}",
  "/query?query=nodes{certnam='a'}",
  "/packages?name=openssl",
  "/updates",
  "/updates?by=role",
  "/updates?by=node",
  "/nodes/app1.demo.test?tab=updates",
  "/calendar",
  "/workflows/patch/run?only=role+is+not+null",
  "/traits",
  "/traits/pci?new=1",
  "/applied",
  "/roles",
  "/roles/shop?try=1&match=name~'1'",
  "/sources",
  "/servers",
  "/timeline/code",
  "/timeline/code/changes?environment=production&version=ef2d127de37b942baad06145e54b0c619a1f2232",
  "/code",
  "/code/impacts/1",
  "/nodes/db1.demo.test/catalogs/1",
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
  "/run",
  "/workflows/task/run?p.task=drain&only=role+is+not+null",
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
  "/failures",
  "/machines",
  "/machines/hosts",
  "/machines/checks",
  "/groups",
  "/groups/web",
  "/access",
  "/access/tokens",
  "/access/owners",
  "/access/audit",
  "/access/suspended",
  "/account",
  "/reference",
  "/help",
  "/help/tutorial",
];
/** The routes that are no pages, and the pages that access.spec.ts and oidc.spec.ts open without a session. */
const OTHER_ROUTES = /^\/(api|actions|assets|oidc|demo|healthz|metrics|sign-in|setup|welcome|restore)\b/;

test("the list of pages has every page of the router", () => {
  const paths = PAGES.map((address) => address.split("?")[0]);
  const isListed = (route: string) => paths.some((path) => path.match(`^${route.replace(/{\w+}/g, "[^/]+")}$`));
  expect(operatorRoutes().filter((route) => !OTHER_ROUTES.test(route) && !isListed(route))).toEqual([]);
});

test("every page is accessible in both themes, and fits a phone", async ({ page, demo }) => {
  test.slow();
  await open(page, demo, "/executions/1");
  await expectState(page, "succeeded, but 1 node failed");
  for (const path of PAGES) {
    await open(page, demo, path);
    await expectAccessible(page, process.env.PICTURES && `page${path.replace(/\W+/g, "-")}`);
    await expect(page.locator("form[method=post]:not([data-kind], #editor form)"), path).toHaveCount(0);
  }
  await page.setViewportSize({ width: 390, height: 900 });
  await open(page, demo, "/servers");
  await expect(page.getByRole("navigation").getByRole("link", { name: "Servers" })).toBeInViewport({ ratio: 1 });
});

test("every page links to its help, whose own links lead to pages and headings", async ({ page, demo }) => {
  await open(page, demo, "/updates");
  await page.getByRole("link", { name: "Help", exact: true }).click();
  await expect(page.getByRole("heading", { level: 1 })).toContainText("Patching");

  const get = (path: string) => page.request.get(new URL(path, page.url()).href);
  const linksIn = (html: string) => [...html.matchAll(/(?:href="(\/help[^"]*)|<img src="([^"]*))/g)];
  const links = new Set<string>();
  for (const path of PAGES) {
    const found = linksIn(await (await get(path)).text());
    expect(found.length, path).toBeGreaterThan(0);
    for (const [, link, picture] of found) links.add(link ?? picture);
  }
  // A set's loop also visits what is added during it.
  for (const link of links) {
    const response = await get(link);
    expect(response.status(), link).toBe(200);
    const html = await response.text();
    if (link.includes("#")) expect(html.includes(`id="${link.split("#")[1]}"`), link).toBe(true);
    for (const [, next, picture] of linksIn(html)) links.add(next ?? picture);
  }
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
    "Triggers",
    "Notifications",
    "Scaling groups",
    "Health checks",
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

test("a tick and an open question stay with their row when another takes its place", async ({ page, site }) => {
  await site.nodes("web2");
  await open(page, site, "/nodes");
  await page.getByRole("checkbox", { name: "web2" }).check();
  site.issue("web1");
  site.agent("web1", ["--no-puppet"]);
  await expect(page.getByRole("checkbox", { name: "web1" })).not.toBeChecked();
  await expect(page.getByRole("checkbox", { name: "web2" })).toBeChecked();

  await open(page, site, "/certificates");
  const first = page.getByRole("row").nth(1);
  await first.getByText("Revoke", { exact: true }).click();
  site.issue("web3");
  await expect(first).toContainText("web3");
  await expect(first.getByRole("button", { name: "Revoke it" })).toBeHidden();
  await expect(page.getByRole("row", { name: /^web1/ }).getByRole("button", { name: "Revoke it" })).toBeVisible();
});

test("two people's changes to a form are merged, and an overlap shows both sides", async ({ page, site }) => {
  const saveElsewhere = (role: object) => site.api("roles/web", "PUT", JSON.stringify(role));
  const stored = async () => (await site.api("roles/web")).definition;
  const save = () => page.getByRole("button", { name: "Save", exact: true }).click();
  await saveElsewhere({ description: "first" });
  await open(page, site, "/roles/web");
  await page.getByLabel("Description").fill("mine");
  await saveElsewhere({ description: "first", classes: ["nginx"] });
  await save();
  await expect(page.getByRole("alert")).toContainText("The form now has that change and yours");
  await save();
  await expect.poll(stored).toMatchObject({ description: "mine", classes: { nginx: {} } });

  await expect(page.locator("form[aria-busy]")).toHaveCount(0);
  await page.getByLabel("Description").fill("mine again");
  await saveElsewhere({ description: "theirs" });
  for (let tries = 0; tries < 2; tries++) {
    await save();
    await expect(page.locator("form[aria-busy]")).toHaveCount(0);
    await expect(page.getByRole("alert")).toContainText("Their “Description”theirs");
  }
  expect(await stored()).toMatchObject({ description: "theirs" });
  await page.getByRole("button", { name: "Keep mine" }).click();
  await save();
  await expect.poll(stored).toMatchObject({ description: "mine again" });
});

test("a form whose record was deleted, or whose rows have changed, keeps its text", async ({ page, site }) => {
  page.on("dialog", (dialog) => void dialog.accept());
  const keepMineAndSave = async () => {
    await page.getByRole("button", { name: "Keep mine" }).click();
    await page.getByRole("button", { name: "Save", exact: true }).click();
  };
  await site.api("roles/web", "PUT", "classes: [nginx]");
  await open(page, site, "/roles/web");
  await page.getByLabel("Description").fill("mine");
  await site.api("roles/web", "DELETE");
  await page.getByRole("button", { name: "Save", exact: true }).click();
  await expect(page.getByRole("alert")).toContainText("has been deleted meanwhile");
  await keepMineAndSave();
  await expect(page.getByText("The role web is saved")).toBeVisible();
  expect((await site.api("roles/web")).definition).toMatchObject({ description: "mine", classes: { nginx: {} } });

  await site.api("signing-policy", "PUT", "rules: [{ name: a, action: hold }, { name: b, action: hold }]");
  await open(page, site, "/certificates/policy");
  await page.getByRole("group", { name: "A new rule" }).getByLabel("Name", { exact: true }).fill("c");
  await site.api("signing-policy", "PUT", "rules: [{ name: b, action: hold }]");
  await page.reload();
  await keepMineAndSave();
  const names = async () => (await site.api("signing-policy")).rules.map((rule) => rule.name);
  await expect.poll(names).toEqual(["a", "b", "c"]);
});

test("the chosen action and the ticks outlive a filter and Back, and a typed filter applies", async ({
  page,
  site,
}) => {
  await site.nodes("web1", "db1");
  await open(page, site, "/nodes");
  await page.getByLabel("Workflow", { exact: true }).selectOption("enable");
  await page.getByRole("checkbox", { name: "web1" }).check();
  await page.getByLabel("Selector").fill("db");
  await page.getByLabel("A fact to show as a column").focus();
  await expect(page.getByText("1 ticked, 1 not shown here")).toBeVisible();
  await page.getByRole("button", { name: "Preview on the ticked nodes" }).click();
  await expect(page).toHaveURL(/enable\/run\?only=.*web1/);
  await page.goBack();
  await expect(page.getByText("1 ticked, 1 not shown here")).toBeVisible();
});

test("an ended session is shown as that, and the text is back after signing in", async ({ page, site, context }) => {
  await site.api("roles/web", "PUT", "{}");
  await open(page, site, "/roles/web");
  await page.getByLabel("Description").fill("typed before");
  await context.clearCookies();
  await site.api("roles/db", "PUT", "{}");
  await page.getByRole("alert").filter({ hasText: "You are signed out" }).getByRole("link").click();
  await page.getByLabel("Name").fill("ops");
  await page.getByLabel("Password").fill("correct horse battery");
  await page.keyboard.press("Enter");
  await expect(page.getByLabel("Description")).toHaveValue("typed before");
  await page.getByRole("button", { name: "Discard it" }).click();
  await expect(page.getByLabel("Description")).toHaveValue("");
});

test.describe("in another time zone", () => {
  test.use({ timezoneId: "Asia/Tokyo" });

  test("times are local, and a switch shows them in UTC", async ({ page, site }) => {
    await open(page, site, "/events");
    const time = page.locator("main time").first();
    await expect(time).toHaveAttribute("title", /JST$/);
    await page.getByRole("button", { name: "Times in JST" }).click();
    await expect(time).toHaveAttribute("title", /UTC$/);
    await open(page, site, "/events");
    await expect(time).toHaveAttribute("title", /UTC$/);
  });
});

test("a lost connection is shown", async ({ page, site }) => {
  await open(page, site, "/nodes");
  await expect(page.getByText("No nodes yet")).toBeVisible();
  site.stopServer();
  await expect(page.getByRole("alert")).toContainText("connection to the server is lost");
});

test("a page that is still waiting for its script takes no click at first", async ({ page, site }) => {
  const chromium = await page.context().newCDPSession(page);
  await chromium.send("Animation.enable");
  // The first second of the page lasts until the rate is set again.
  await chromium.send("Animation.setPlaybackRate", { playbackRate: 0 });
  await page.route("**/start.js", (route) => route.abort());
  await page.goto(`${site.url}/roles/front?new=1`);
  const preview = page.getByRole("button", { name: "Preview" });
  await expect(preview).toHaveCSS("pointer-events", "none");

  await chromium.send("Animation.setPlaybackRate", { playbackRate: 1 });
  await expect(preview).toHaveCSS("pointer-events", "auto");
});

test.describe("with no script", () => {
  test.use({ javaScriptEnabled: false });

  test("a role's rule is previewed and saved, and a Chef token is shown", async ({ page, site }) => {
    await site.nodes("web1");
    await page.goto(`${site.url}/roles/front?new=1`);
    await page.getByRole("textbox", { name: "Rule" }).fill('name ~ "^web"');
    await page.getByRole("button", { name: "Preview" }).click();
    await expect(page.getByRole("row", { name: "web1 web front" })).toBeVisible();
    await page.goBack();
    await page.getByRole("button", { name: "Save", exact: true }).click();
    await page.getByRole("button", { name: "Save and move 1 node" }).click();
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
    await page.getByRole("button", { name: "Approve", exact: true }).click();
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
