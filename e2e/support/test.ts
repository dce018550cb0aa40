import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { Site } from "./site.js";

export { expect };

/** `site` is a new server, on which the page is signed in. `demo` is the same for `thenward demo`. */
export const test = base.extend<{ config: string; site: Site; demo: Site; cleanConsole: void }>({
  config: ["", { option: true }],
  site: async ({ page, config }, use) => {
    const site = new Site();
    try {
      await page.goto(await site.start("serve", config));
      await page.getByLabel("Name").fill("ops");
      await page.getByLabel(/^Password/).fill("correct horse battery");
      await page.getByLabel("Repeat the password").fill("correct horse battery");
      await page.getByRole("button", { name: "Create admin" }).click();
      await expect(page.getByRole("heading", { name: "Overview" })).toBeVisible();
      await use(site);
      await page.close();
    } finally {
      await site.stop();
    }
  },
  demo: async ({ page }, use) => {
    const site = new Site();
    try {
      await page.goto(await site.start("demo"));
      await use(site);
      await page.close();
    } finally {
      await site.stop();
    }
  },
  cleanConsole: [
    async ({ page }, use) => {
      const complaints: string[] = [];
      page.on("pageerror", (error) => complaints.push(error.message));
      page.on("console", (message) => {
        // The browser notes every refusal by the server, and the tests ask for some.
        const isOurs =
          ["error", "warning"].includes(message.type()) && !message.text().startsWith("Failed to load resource");
        if (isOurs) complaints.push(message.text());
      });
      await use();
      expect(complaints).toEqual([]);
    },
    { auto: true },
  ],
});

/** Opens a page, and waits until its scripts have taken it over. */
export async function open(page: Page, site: Site, path: string): Promise<void> {
  await page.goto(site.url + path);
  await expect(page.locator("[data-connection=open]")).toBeVisible();
  await expect(page.locator("#editor:not([data-ready])")).toHaveCount(0);
}

/** In both themes, and on a phone. With `picture`, also leaves those in test-results/ for looking at. */
export async function expectAccessible(page: Page, picture?: string): Promise<void> {
  for (const [colorScheme, width] of [
    ["dark", 390],
    ["light", 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    if (picture) await page.screenshot({ path: `test-results/${picture}-${colorScheme}.png`, fullPage: true });
    const { violations } = await new AxeBuilder({ page }).analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect
      .soft(
        serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
        `${page.url()} ${colorScheme}`,
      )
      .toEqual([]);
    expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), page.url()).toBeLessThanOrEqual(width);
  }
  await page.setViewportSize({ width: 1440, height: 900 });
}

export async function expectState(page: Page, state: string): Promise<void> {
  await expect(page.getByRole("status", { name: "State" })).toHaveText(state, { timeout: 180_000 });
}

/** From the editor, through the preview, to the execution. */
export async function run(page: Page): Promise<void> {
  await page.getByRole("link", { name: /run…/i }).click();
  await page.getByRole("button", { name: "Start", exact: true }).click();
}
