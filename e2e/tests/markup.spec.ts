import { readFileSync } from "node:fs";

import { expect, expectState, open, test } from "../support/test.js";

const markup = (where) => `<b id=live>${where}</b></script></title></textarea><img src=x onerror=document.title='ran'>`;
const FORMULA = '=HYPERLINK("http://localhost/","x")';

// The pages must be safe even where the policy is not there to save them.
test.use({ bypassCSP: true });

test("markup from nodes stays text, and so do formulas in CSV", async ({ page, site }) => {
  const [name, now] = [`=1+1${markup("name")}`, new Date().toISOString()];
  const envelope = { certname: name, environment: "production", producer_timestamp: now };
  const values = { role: markup("role"), motd: markup("fact"), [markup("key")]: 1, cell: FORMULA };
  await site.submit("replace_facts", 5, { ...envelope, values });
  await site.submit("store_report", 8, {
    ...envelope,
    ...{ start_time: now, end_time: now, status: "failed", configuration_version: markup("version") },
    ...{ puppet_version: "8.10.0", report_format: 12, noop: false, resources: [], metrics: [] },
    logs: [{ level: "err", source: markup("source"), message: markup("log") }],
  });
  site.script("tasks/print.sh", `cat <<'END'\n${markup("output")}\nEND`);
  await site.nodes("web1");
  const steps = { a: { nodes: 'name = "web1"', do: { task: "print" } } };
  await site.api("workflows/w", "PUT", JSON.stringify({ description: markup("file"), steps }));
  await site.api("workflows/w/executions", "POST");
  const node = `/nodes/${encodeURIComponent(name)}`;
  await site.api(`${node.slice(1)}/pin`, "PUT", '{ "environment": "test" }');

  const expectText = async (...places) => {
    for (const where of places) await expect(page.getByRole("main")).toContainText(`<b id=live>${where}</b>`);
    await expect(page.locator("#live, main img")).toHaveCount(0);
    await expect(page).toHaveTitle(/· Thenward$/);
  };
  for (const [path, ...places] of [
    ["/", "log"],
    ["/nodes?columns=motd", "name", "role", "fact"],
    [`${node}?tab=facts`, "name", "fact", "key"],
    [`${node}/runs/1`, "log", "source"],
    ["/facts?path=motd", "fact"],
    ["/roles", "role"],
    ["/timeline", "role"],
    ["/events", "name"],
    ["/workflows", "file"],
    ["/access/audit", "name", "file"],
  ]) {
    // The page is checked as the server sends it, and again once the script has patched it.
    await open(page, site, path);
    await expectText(...places);
    await page.evaluate(async () => {
      document.querySelector("main")?.replaceChildren();
      dispatchEvent(new PopStateEvent("popstate"));
    });
    await expectText(...places);
  }
  await open(page, site, "/executions/1");
  await expectState(page, "succeeded");
  await page.getByRole("row", { name: /^web1/ }).getByRole("link", { name: /print/ }).click();
  await expectText("output");

  for (const [path, cells] of [
    ["/nodes?columns=cell", ["\n'=1+1<b id=live>", ",\"'=HYPERLINK("]],
    ["/access/audit", [",'=1+1<b id=live>"]],
  ]) {
    await open(page, site, path);
    const downloading = page.waitForEvent("download");
    await page.getByRole("link", { name: "CSV" }).click();
    const csv = readFileSync(await (await downloading).path(), "utf8");
    for (const cell of cells) expect(csv).toContain(cell);
    expect(csv).not.toMatch(/(^|,)"?=/m);
  }
});
