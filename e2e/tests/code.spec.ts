// The demo's made-up branch, from its impact to the end of its rollout.
import { expect, expectState, open, test } from "../support/test.js";

test("an impact is started once, names the change and the restart, and leads to a rollout", async ({ page, demo }) => {
  await open(page, demo, "/code");
  await page.getByLabel("Environment", { exact: true }).fill("more_worker");
  await page.getByRole("button", { name: "Show the impact" }).click();
  await expect(page.getByText("Did you mean “more_workers”?")).toBeVisible();
  await page.getByLabel("Environment", { exact: true }).fill("more_workers");
  await page.getByLabel("Only these nodes").fill('role = "shop"');
  await page.getByRole("button", { name: "Show the impact" }).dblclick();

  const heading = "14 nodes: File[/etc/shop/shop.conf] is changed, and Service[shop] restarts";
  await expect(page.getByRole("heading", { name: heading })).toBeVisible();
  await expect(page.locator(".diff")).toContainText("+workers = 16");
  expect(await demo.api("impacts")).toMatchObject({ total: 2 });
  await page.getByRole("button", { name: "Compile every node" }).click();
  await expect(page).toHaveURL(/impacts\/3$/);
  await page.getByRole("link", { name: "Roll out…" }).click();
  await expect(page.getByText("14 nodes with no agent and no SSH host would take part").first()).toBeVisible();
});

test("a pinned node says so until its rollout is approved", async ({ page, demo }) => {
  await open(page, demo, "/nodes/cache1.demo.test");
  const notice = page.locator(".notice", { hasText: "has pinned this node to more_workers" });
  await notice.getByRole("link").click();
  await page.getByRole("button", { name: "It is merged" }).click({ timeout: 60_000 });
  await expectState(page, "succeeded");
  expect(await demo.api("pins")).toMatchObject({ total: 0 });
});

test("a code version leads to the diff of a file that it changed", async ({ page, demo }) => {
  await open(page, demo, "/timeline/code");
  await page.getByRole("link", { name: "What it changed" }).click();
  await page.getByRole("row", { name: "shop.conf" }).getByRole("link").click();
  await expect(page.locator(".diff")).toContainText("+release = ");
});
