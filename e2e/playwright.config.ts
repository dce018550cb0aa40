import { existsSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "@playwright/test";

const onPath = (process.env.PATH ?? "").split(":").map((folder) => join(folder, "chromium"));

export default defineConfig({
  workers: 2,
  timeout: 240_000,
  expect: { timeout: 30_000 },
  forbidOnly: true,
  reporter: "list",
  projects: [
    { name: "tests", testDir: "tests" },
    { name: "days", testDir: "days", timeout: 900_000 },
    { name: "screenshots", testMatch: "screenshots.ts" },
    { name: "bench", testMatch: "bench.ts" },
  ],
  use: {
    actionTimeout: 30_000,
    viewport: { width: 1440, height: 900 },
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM ?? onPath.find(existsSync),
      args: ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
    },
  },
});
