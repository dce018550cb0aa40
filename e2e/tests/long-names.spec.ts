import { CLOUD } from "../support/site.js";
import { expect, expectState, open, test } from "../support/test.js";

test.use({ config: CLOUD });

const WORD = "paymentsreconciliationbatchprocessor";
const [NODE, NAME] = [`${WORD}01.${WORD}.frankfurt.example.com`, `${WORD}production`];
const PAGES = [
  ...["/", "/failures", "/nodes?columns=note", `/nodes/${NODE}`, `/nodes/${NODE}?tab=facts`, `/nodes/${NODE}/runs/1`],
  ...[`/nodes/${NODE}/decommission`, "/facts?path=note", "/roles", `/roles/${NAME}`, "/certificates"],
  ...["/certificates/tokens", "/certificates/expiry", `/timeline?open=${NAME}`, "/events", "/events/1", "/workflows"],
  ...[`/workflows/${NAME}`, `/workflows/${NAME}/run`, `/workflows/${NAME}/history`, "/executions", "/executions/1"],
  ...["/automation", "/automation/destinations", "/groups", `/groups/${NAME}`, "/machines/checks", "/access"],
  ...["/access/audit", "/search?text=payments"],
];

test("long names make no page wider than its window", async ({ page, site }) => {
  site.furnishCloud();
  site.script("converge", `echo ${WORD.repeat(5)}; exit 1`);
  const put = (path: string, record: object) => site.api(path, "PUT", JSON.stringify(record));
  const nodes = `role = "${NAME}"`;
  await put(`roles/${NAME}`, { match: `name = "${NODE}"`, classes: [`profile::${NAME}`], environment: NAME });
  site.issue(NODE);
  site.agent(NODE, ["--no-puppet", "--converge-command", site.path("converge"), `--fact=note=${WORD.repeat(3)}`]);
  await site.untilOnline(1);
  await put(`workflows/${NAME}`, { triggers: [{ cron: "0 2 1 1 *" }], steps: { [NAME]: { nodes, do: "converge" } } });
  await put(`users/${NAME}@example.com`, { access: "operator", nodes });
  await put(`destinations/${NAME}`, { url: `${site.url}/${NAME}`, events: ["run.failed"], nodes });
  await put(`groups/${NAME}`, { role: WORD, provider: "lab", max: 1 });
  await put(`checks/${NAME}`, { nodes, check: { service: NAME } });
  await site.api("enrolment-tokens", "POST", JSON.stringify({ role: NAME, names: NODE }));
  await site.api(`workflows/${NAME}/executions`, "POST");
  await open(page, site, "/executions/1");
  await expectState(page, "failed");

  for (const [index, path] of PAGES.entries()) {
    await open(page, site, path);
    for (const [colorScheme, width] of [
      ["light", 390],
      ["dark", 1280],
    ] as const) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 900 });
      if (process.env.PICTURES) await page.screenshot({ path: `test-results/long-${index}-${colorScheme}.png` });
      expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), path).toBeLessThanOrEqual(width);
    }
  }
});
