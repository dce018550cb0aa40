import { test as base, expect, type Page } from "@playwright/test";
import { Site } from "./site.js";

export { expect };

/** `site` is a new server, on which the page is signed in. `demo` is the same for `thenward demo`. */
export const test = base.extend<{ site: Site; demo: Site; cleanConsole: void }>({
  site: async ({ page }, use) => {
    const site = new Site();
    try {
      await page.goto(await site.start("serve"));
      await page.getByLabel("Name").fill("ops");
      await page.getByLabel("Password").fill("correct horse battery");
      await page.getByRole("button", { name: "Create admin" }).click();
      await expect(page.getByRole("heading", { name: "Overview" })).toBeVisible();
      await use(site);
      await page.goto("about:blank");
    } finally {
      await site.stop();
    }
  },
  demo: async ({ page }, use) => {
    const site = new Site();
    try {
      await page.goto(await site.start("demo"));
      await use(site);
      await page.goto("about:blank");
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

/** Opens a page, and waits until the bundle has taken it over. */
export async function open(page: Page, site: Site, path: string): Promise<void> {
  await page.goto(site.url + path);
  await expect(page.locator("[data-connection=open]")).toBeVisible();
}

export async function expectState(page: Page, state: string): Promise<void> {
  await expect(page.getByRole("status", { name: "State" })).toHaveText(state, { timeout: 180_000 });
}

/** From the editor, through the preview, to the execution. */
export async function run(page: Page): Promise<void> {
  await page.getByRole("link", { name: /run…/i }).click();
  await page.getByRole("button", { name: "Start", exact: true }).click();
}
