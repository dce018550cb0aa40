import { writeFileSync } from "node:fs";
import { AxeBuilder } from "@axe-core/playwright";
import { parse } from "yaml";
import { expect, expectState, open, run, test } from "../support/test.js";

const BY_HAND = `name: drawn
steps:
  mysql: { nodes: role = "mysql", do: converge, ready: { tcp: PORT } }
  tomcat: { after: [mysql], nodes: role = "tomcat", do: converge }
  haproxy: { after: [tomcat], nodes: role = "haproxy", do: converge }
`;
const COMMENTED = `# The shop
steps:
  # Comes first
  mysql:
    do: converge # slow
    nodes: role = "mysql"
  tomcat:
    after: [mysql]
    nodes: role = "tomcat"
    do: converge
`;

const box = (page, name) => page.getByRole("application").getByRole("button", { name, exact: true });
const yaml = (page) => page.getByLabel("YAML");
const settled = (page) => expect(page.locator(".editor")).toHaveAttribute("aria-busy", "false");

async function fleet(site) {
  site.script("converge", "echo $NODE >>log");
  await site.nodes("mysql1", "tomcat1", "haproxy1");
}

async function drag(page, from, to) {
  await page.mouse.move(from.x, from.y);
  await page.mouse.down();
  await page.mouse.move(to.x, to.y, { steps: 4 });
  await page.mouse.up();
  await settled(page);
}

async function middle(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}

async function link(page, earlier, later) {
  await drag(page, await middle(box(page, earlier).locator("xpath=../i")), await middle(box(page, later)));
}

async function expectItRanAsWritten(page, site) {
  await expectState(page, "succeeded");
  expect(site.read("log")).toBe("mysql1\ntomcat1\nhaproxy1\n");
  expect(await site.api("workflows/drawn")).toEqual(parse(BY_HAND.replace("PORT", new URL(site.url).port)));
}

async function openCommented(page, site) {
  await site.api("workflows/shop", "PUT", COMMENTED);
  await open(page, site, "/workflows/shop");
}

test("MySQL → Tomcat → HAProxy is drawn with the mouse, and runs", async ({ page, site }) => {
  await fleet(site);
  await open(page, site, "/workflows/drawn");
  for (const role of ["mysql", "tomcat", "haproxy"]) {
    await page.getByRole("button", { name: `Add role: ${role}` }).click();
    await expect(box(page, role)).toBeFocused();
  }
  await link(page, "mysql", "tomcat");
  await link(page, "tomcat", "haproxy");
  await link(page, "haproxy", "mysql");
  await expect(
    page.getByText("That connection would create a cycle: mysql after haproxy after tomcat after mysql"),
  ).toBeVisible();

  await box(page, "mysql").click();
  await page.getByLabel("Readiness check").selectOption("tcp");
  await page.getByLabel("Port", { exact: true }).fill(new URL(site.url).port);
  await run(page);
  await expectItRanAsWritten(page, site);
  await expect(page.getByText("Critical path: mysql → tomcat → haproxy")).toBeVisible();
});

test("MySQL → Tomcat → HAProxy is drawn with the keyboard alone, and runs", async ({ page, site }) => {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const tabTo = async (locator, key = "Tab") => {
    await expect(locator).toBeVisible();
    for (
      let presses = 0;
      presses < 60 && !(await locator.evaluate((element) => element === document.activeElement));
      presses++
    )
      await press(key);
    await expect(locator).toBeFocused();
  };
  await fleet(site);
  await open(page, site, "/workflows/drawn");
  await tabTo(page.getByRole("application"));
  for (const role of ["mysql", "tomcat", "haproxy"]) {
    await press("a", "Enter");
    await expect(box(page, "step")).toBeFocused();
    await press("Enter");
    await expect(page.getByLabel("Step name")).toBeFocused();
    await press("Control+a");
    await page.keyboard.type(role);
    await tabTo(page.getByLabel("Nodes", { exact: true }));
    await page.keyboard.type(`role = "${role}"`);
    await expect(page.getByLabel("Matching nodes")).toContainText(`${role}1`);
    if (role === "mysql") {
      await tabTo(page.getByLabel("Readiness check"));
      await press("ArrowDown");
      await tabTo(page.getByLabel("Port", { exact: true }));
      await page.keyboard.type(new URL(site.url).port);
    }
    await press("Escape");
    await expect(box(page, role)).toBeFocused();
  }
  await press("ArrowUp", "ArrowUp", "c", "ArrowDown", "Enter");
  await settled(page);
  await press("c", "Tab", "Enter", "Control+s");
  await expect(page.getByRole("status", { name: "Version" })).toHaveText("Version 1");
  await tabTo(page.getByRole("link", { name: "Run…" }), "Shift+Tab");
  await press("Enter");
  await tabTo(page.getByRole("button", { name: "Start", exact: true }));
  await press("Enter");
  await expectItRanAsWritten(page, site);
});

test("the graph and the YAML follow each other, and comments survive", async ({ page, site }) => {
  await openCommented(page, site);
  await box(page, "tomcat").click();
  await page.getByText("Rolling").click();
  await page.getByLabel("Batch").fill("1, 50%");
  await page.keyboard.press("Enter");
  const edited = COMMENTED.replace('"tomcat"\n', '"tomcat"\n    batch: [1, 50%]\n');
  await expect(yaml(page)).toHaveValue(edited);
  expect(
    (await new AxeBuilder({ page }).analyze()).violations.filter(({ impact }) =>
      ["serious", "critical"].includes(impact),
    ),
  ).toEqual([]);

  await yaml(page).fill(`${edited}  lb:\n    after: [tomkat]\n    wait: 1m\n`);
  await expect(box(page, "lb")).toContainText("1 problem");
  await expect(page.getByRole("list", { name: "Problems" })).toHaveText(
    "Line 13: There is no step named “tomkat”. Did you mean “tomcat”?",
  );
  await expect(page.locator(".marks .bad")).toHaveCSS("top", "240px");
  await page.getByRole("button", { name: "Undo" }).click();
  await expect(box(page, "lb")).toBeHidden();
  await page.getByRole("button", { name: "Undo" }).click();
  await expect(yaml(page)).toHaveValue(COMMENTED);
  await page.getByRole("button", { name: "Redo" }).click();
  await expect(yaml(page)).toHaveValue(edited);
  page.on("dialog", (dialog) => void dialog.accept());
  await page.reload();
  await expect(page.getByText("Your unsaved changes were restored")).toBeVisible();
  await expect(yaml(page)).toHaveValue(edited);
});

test("boxes are moved, selected together, deleted and tidied, and their places are kept beside the file", async ({
  page,
  site,
}) => {
  await openCommented(page, site);
  const start = await middle(box(page, "tomcat"));
  await drag(page, start, { x: start.x + 40, y: start.y + 80 });
  expect(await middle(box(page, "tomcat"))).toEqual({ x: start.x + 40, y: start.y + 80 });
  await page.getByRole("button", { name: "Save" }).click();
  await expect.poll(async () => (await site.api("workflows/shop/layout")).tomcat?.y).toBe(104);
  await expect(page.getByRole("status", { name: "Version" })).toHaveText("Version 1");
  await page.getByRole("button", { name: "Tidy" }).click();
  expect(await middle(box(page, "tomcat"))).toEqual(start);

  await page.mouse.click(start.x - 140, start.y);
  await page.keyboard.press("Delete");
  await expect(yaml(page)).not.toHaveValue(/after/);
  await page
    .getByRole("button", { name: "Add step: Wait" })
    .dragTo(page.getByRole("application"), { targetPosition: { x: 130, y: 80 } });
  await expect(box(page, "wait")).toBeVisible();
  await page.getByRole("button", { name: "Zoom out" }).click();
  await expect(page.getByRole("status", { name: "Zoom" })).toHaveText("80%");
  const [mysql, tomcat] = [await middle(box(page, "mysql")), await middle(box(page, "tomcat"))];
  await page.keyboard.down("Shift");
  await drag(page, { x: mysql.x + 110, y: mysql.y }, tomcat);
  await page.keyboard.up("Shift");
  await expect(page.getByRole("heading", { name: "2 steps" })).toBeVisible();
  await page.keyboard.press("Delete");
  await expect(yaml(page)).toHaveValue("# The shop\nsteps:\n  wait:\n    wait: 5m\n");
});

test("saving over a newer version loses neither, and an old one is restored", async ({ page, site }) => {
  await openCommented(page, site);
  await site.api("workflows/shop", "PUT", COMMENTED.replace("slow", "theirs"));
  const mine = COMMENTED.replace("slow", "mine");
  await page.getByLabel("Import").setInputFiles({
    name: "a.yaml",
    mimeType: "text/plain",
    buffer: Buffer.from(`\ufeff${mine.replaceAll("\n", "\r\n")}`, "utf16le"),
  });
  await expect(yaml(page)).toHaveValue(mine);
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("alert")).toContainText("-    do: converge # theirs");
  await page.getByRole("button", { name: "Save mine after it" }).click();
  await expect(page.getByRole("status", { name: "Version" })).toHaveText("Version 3");

  await page.getByRole("link", { name: "History" }).click();
  await page.getByRole("link", { name: "Version 2" }).click();
  await expect(page.getByText("What version 2 changed")).toBeVisible();
  await page.getByRole("button", { name: "Restore this version" }).click();
  await expect(yaml(page)).toHaveValue(/# theirs/);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "Export" }).click(),
  ]);
  expect(download.suggestedFilename()).toBe("shop.yaml");
});

test("a parameter is declared, passed to an offered task, previewed, frozen, approved, and a failed node skipped", async ({
  page,
  site,
}) => {
  site.script("tasks/drain.sh", 'echo "$NODE $PT_pool" >>log; [ $NODE = tomcat1 ]');
  writeFileSync(site.path("tasks/drain.json"), '{ "description": "Drains it.", "parameters": { "pool": {} } }');
  site.script("converge", "true");
  await site.nodes("mysql1", "tomcat1", "tomcat2");
  await openCommented(page, site);
  await page.getByLabel("Add a parameter").fill("pool");
  await page.keyboard.press("Enter");
  await page.getByRole("button", { name: "Add step: Approval" }).click();
  await expect(box(page, "approval")).toBeFocused();
  await box(page, "tomcat").click();
  await page.getByLabel("Comes after").fill("approval");
  await page.getByRole("button", { name: "Add an action" }).click();
  await expect(page.getByText("Drains it. On 3 nodes.")).toBeVisible();
  await page.getByLabel("pool", { exact: true }).fill("{{ parameters.pool }}");
  await page.getByRole("link", { name: "Save and run…" }).click();

  await expect(page.getByRole("region", { name: "Preview" })).toContainText("would run on 3 nodes");
  await page.getByLabel("pool").fill("blue");
  await page.keyboard.press("Tab");
  await expect(page.locator('[name="previewed[address]"]')).toHaveValue(/p\.pool=blue/);
  await page.getByRole("button", { name: "Freeze these nodes and start" }).click();
  await page.getByRole("button", { name: "Approve" }).click();
  await expectState(page, "failed");
  expect(site.read("log")).toContain("tomcat2 blue");
  await page.getByText("Retry or skip").click();
  await page.getByLabel("Note").fill("Being replaced");
  await page.getByRole("button", { name: "Skip it" }).click();
  await expectState(page, "succeeded");
  await expect(page.getByRole("row", { name: /^tomcat2/ })).toContainText("Skipped by ops: Being replaced");
});

const version = (page) => page.getByRole("status", { name: "Version" });
const save = (page) => page.getByRole("button", { name: "Save", exact: true }).click();

test("two tabs' changes to different lines and boxes are both saved", async ({ page, site }) => {
  await openCommented(page, site);
  const theirs = COMMENTED.replace("slow", "theirs");
  await site.api("workflows/shop", "PUT", theirs);
  await site.api("workflows/shop/layout", "PUT", '{ "mysql": { "x": 0, "y": 200 } }');
  const start = await middle(box(page, "tomcat"));
  await drag(page, start, { x: start.x, y: start.y + 80 });
  await page.getByRole("button", { name: "Add step: Wait" }).click();
  await save(page);
  await expect(page.getByText("Saved as version 3, together with")).toBeVisible();
  await expect(yaml(page)).toHaveValue(`${theirs}  wait:\n    wait: 5m\n`);
  await expect(version(page)).toHaveText("Version 3");
  expect(await site.api("workflows/shop/layout")).toMatchObject({ mysql: { y: 200 }, tomcat: { y: 104 } });
});

test("Run… in a tab without changes saves nothing, and a deleted workflow is saved only on request", async ({
  page,
  site,
}) => {
  await openCommented(page, site);
  await site.api("workflows/shop/layout", "PUT", '{ "mysql": { "x": 0, "y": 200 } }');
  await page.getByRole("link", { name: "Run…" }).click();
  await expect(page).toHaveURL(/shop\/run/);
  expect(await site.api("workflows/shop/layout")).toEqual({ mysql: { x: 0, y: 200 } });

  await open(page, site, "/workflows/shop");
  await site.api("workflows/shop", "DELETE");
  await save(page);
  const saveAgain = page.getByRole("button", { name: "Save it as a new workflow" });
  await expect(saveAgain).toBeVisible();
  // The page is fetched again before the save has arrived, and says "deleted". That must not close the editor.
  const fetched = page.waitForResponse(`${site.url}/workflows/shop`);
  await page.route("**/store-workflow", (route) => fetched.then(() => route.continue()));
  await saveAgain.click();
  await expect(page.getByText("Saved as version 2")).toBeVisible();
  await expect(version(page)).toHaveText("Version 2");
});

test("leaving asks, and a field's text survives it, an outage and signing in again", async ({ page, site }) => {
  await openCommented(page, site);
  await page.getByLabel("Description").click();
  await page.keyboard.type("Typed");
  const questions: string[] = [];
  page.on("dialog", (dialog) => {
    questions.push(dialog.type());
    void dialog.accept();
  });
  await page.reload();
  await expect(yaml(page)).toHaveValue(/description: Typed/);
  expect(questions).toEqual(["beforeunload"]);

  await site.restartServer(async () => {
    await page.getByLabel("Description").fill("Offline");
    await page.keyboard.press("Enter");
    await expect(page.getByText("The server cannot be reached")).toBeVisible();
  });
  await expect(yaml(page)).toHaveValue(/description: Offline/);

  await page.context().clearCookies();
  await save(page);
  await page.locator("#editor").getByRole("link", { name: "Sign in" }).click();
  await page.getByLabel("Name").fill("ops");
  await page.getByLabel("Password").fill("correct horse battery");
  await page.keyboard.press("Enter");
  await expect(page.getByText("Your unsaved changes were restored")).toBeVisible();
  await save(page);
  await expect(version(page)).toHaveText("Version 2");
  expect(await site.api("workflows/shop")).toMatchObject({ description: "Offline" });
  expect(questions).toHaveLength(1);
});

test("a draft does not hide a newer version, and is merged with it on request", async ({ page, site }) => {
  page.on("dialog", (dialog) => void dialog.accept());
  await openCommented(page, site);
  await yaml(page).fill(`${COMMENTED}# Mine\n`);
  const theirs = COMMENTED.replace("slow", "theirs");
  await site.api("workflows/shop", "PUT", theirs);
  await open(page, site, "/workflows/shop");
  await expect(yaml(page)).toHaveValue(theirs);
  await expect(version(page)).toHaveText("Version 2");
  await page.getByRole("button", { name: "Bring them back" }).click();
  await save(page);
  await expect(yaml(page)).toHaveValue(`${theirs}# Mine\n`);
  await expect(page.getByRole("button", { name: "Undo" }), "Undo would revert their change").toBeDisabled();

  await yaml(page).fill(theirs);
  await page.getByText("Rename", { exact: true }).click();
  await page.locator("[action$=rename-workflow] [name=to]").fill("store");
  await page.keyboard.press("Enter");
  await expect(page.locator("form[aria-busy]")).toHaveCount(0);
  expect((await site.api("workflows")).items).toMatchObject([{ name: "shop" }]);
});

test("the panel overwrites nothing that exists, and keeps no refused name or stale message", async ({ page, site }) => {
  await site.api("workflows/shop", "PUT", `parameters:\n  key: { type: secret }\n${COMMENTED}`);
  await open(page, site, "/workflows/shop");
  await page.getByLabel("Add a parameter").fill("key");
  await page.keyboard.press("Enter");
  await expect(page.getByText("“key” exists already")).toBeVisible();
  await box(page, "tomcat").click();
  await page.getByLabel("Step name").fill("mysql");
  await page.keyboard.press("Enter");
  await expect(page.getByText("There is already a step named “mysql”")).toBeVisible();
  await expect(page.getByLabel("Step name")).toHaveValue("tomcat");
  await expect(version(page)).toHaveText("Version 1");

  await yaml(page).fill("steps: { a: { wiat: 1s } }");
  await save(page);
  await expect(page.getByText("Not saved, because of the problems")).toBeVisible();
  await yaml(page).fill("steps: { a: { wait: 1s } }");
  await expect(page.getByText("Not saved, because of the problems")).toBeHidden();
});

test("YAML that is typed while the editor loads is carried over, and can be saved before that", async ({
  page,
  site,
}) => {
  await site.api("workflows/shop", "PUT", COMMENTED);
  let finishLoading = () => {};
  const loading = new Promise<void>((resolve) => (finishLoading = resolve));
  await page.route("**/*.wasm", (route) => loading.then(() => route.continue()));
  await page.goto(`${site.url}/workflows/shop`, { waitUntil: "commit" });
  await expect(page.locator("[data-connection=open]")).toBeVisible();
  await yaml(page).fill(`${COMMENTED}# One\n`);
  await save(page);
  await expect(page.getByText("Saved as version 2")).toBeVisible();
  await yaml(page).fill(`${COMMENTED}# Two\n`);
  finishLoading();
  await expect(page.locator("#editor[data-ready]")).toBeVisible();
  await expect(yaml(page)).toHaveValue(`${COMMENTED}# Two\n`);
  await save(page);
  await expect(version(page)).toHaveText("Version 3");
});

test("a new workflow is renamed after its first save, and a built-in one is only duplicated", async ({
  page,
  site,
}) => {
  await open(page, site, "/workflows/first");
  await page.getByRole("button", { name: "Add step: Wait" }).click();
  await save(page);
  await page.getByText("Rename", { exact: true }).click();
  await page.getByLabel("New name").fill("second");
  await page.getByRole("button", { name: "Rename it" }).click();
  await expect(yaml(page)).toHaveValue(/^name: second\n/);

  await open(page, site, "/workflows/converge");
  await expect(yaml(page)).not.toBeEditable();
  await page.getByText("Duplicate", { exact: true }).click();
  await page.getByLabel("Name of the copy").fill("mine");
  await page.getByRole("button", { name: "Duplicate it" }).click();
  await expect(version(page)).toHaveText("Version 1");
  await expect(yaml(page)).toBeEditable();
});
