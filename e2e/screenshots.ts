// Takes the README's picture, and one of every page into test-results/ for looking at.
import { ROOT } from "./support/site.js";
import { expect, expectState, open, run, test } from "./support/test.js";

test("screenshots", async ({ page, demo }) => {
  const shoot = async (name: string) => {
    for (const [colorScheme, width] of [
      ["dark", 390],
      ["light", 1440],
    ] as const) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 900 });
      await page.screenshot({ path: `test-results/${name}-${colorScheme}.png` });
    }
  };
  await open(page, demo, "/executions/1");
  await expectState(page, "succeeded, but 1 node failed");
  await open(page, demo, "/certificates");
  await shoot("certificates");

  await open(page, demo, "/workflows/rolling-patch");
  await shoot("editor-workflow");
  await page.getByRole("button", { name: "patch", exact: true }).click();
  await shoot("editor-step");
  await page.getByRole("link", { name: "Run…" }).click();
  await expect(page.getByRole("region", { name: "Preview" })).toBeVisible();
  await shoot("run");
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await expect(page.getByRole("region", { name: "Approval" })).toBeVisible();
  await shoot("approval");

  await open(page, demo, "/workflows/tomcat-after-mysql");
  await page.getByRole("button", { name: "tomcat", exact: true }).click();
  await expect(page.getByText("Matches 4 nodes")).toBeVisible();
  await page.screenshot({ path: `${ROOT}/docs/editor.png` });
  await run(page);
  await expect(page.getByRole("row", { name: /^app3.* running/ })).toBeVisible();
  await page.screenshot({ path: `${ROOT}/docs/execution.png` });
  await page
    .getByRole("row", { name: /^app1/ })
    .getByRole("link", { name: /converge/ })
    .click();
  await expect(page.getByRole("region", { name: "Job output" })).toContainText("restarted");
  await shoot("execution");
  await expectState(page, "succeeded");

  await open(page, demo, "/certificates");
  await page.getByRole("article", { name: "app5.demo.test" }).getByRole("button", { name: "Approve" }).click();
  await open(page, demo, "/executions");
  await expect(page.getByRole("row", { name: /first-run/ })).toContainText("succeeded", { timeout: 60_000 });
  await open(page, demo, "/workflows/first-run");
  await page.getByRole("button", { name: "Try on past events" }).click();
  await expect(page.getByRole("status", { name: "Trial" })).toContainText("would have started");
  await shoot("editor-triggers");
  await demo.api("destinations/chat", "PUT", JSON.stringify({ url: `${demo.url}/hook`, events: ["run.failed"] }));
  await demo.api("destinations/chat/test", "POST");
  const seen = await demo.api<{ items: { id: number }[] }>("events?type=node.seen&node=app5.demo.test");

  await open(page, demo, "/timeline?minutes=20160&open=worker");
  await page.screenshot({ path: `${ROOT}/docs/timeline.png` });
  const failed = await demo.api<{ items: { id: number }[] }>("nodes/worker05.sample.test/runs");
  for (const [name, path] of Object.entries({
    overview: "/",
    nodes: "/nodes?columns=os.name,kernelrelease&sort=state",
    node: "/nodes/worker05.sample.test",
    exports: "/nodes/proxy01.sample.test?tab=exports",
    resources: "/nodes/shop03.sample.test?tab=resources",
    report: `/nodes/worker05.sample.test/runs/${failed.items[0].id}`,
    facts: "/facts?path=kernelrelease",
    roles: "/roles",
    role: "/roles/shop?try=1&match=name~'worker0[12]|lb'",
    timeline: "/timeline?open=worker",
    code: "/timeline/code",
    sources: "/sources",
    servers: "/servers",
    tokens: "/certificates/tokens",
    images: "/certificates/images",
    policy: "/certificates/policy",
    expiry: "/certificates/expiry",
    workflows: "/workflows",
    history: "/workflows/rolling-patch/history",
    executions: "/executions",
    events: "/events",
    event: `/events/${seen.items[0].id}`,
    triggers: "/automation",
    subscriptions: "/automation/subscriptions",
    destinations: "/automation/destinations",
    decommission: "/nodes/app1.demo.test/decommission",
  })) {
    await open(page, demo, path);
    await shoot(name);
  }
});
