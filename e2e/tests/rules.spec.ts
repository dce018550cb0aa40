// Tries every form against the rules for pages that docs/how-it-works/architecture.md states.
// The cases are in ../rules.
import { existsSync } from "node:fs";
import { access } from "../rules/access.js";
import { automation } from "../rules/automation.js";
import { calendar } from "../rules/calendar.js";
import { certificates } from "../rules/certificates.js";
import { changes } from "../rules/changes.js";
import { executions } from "../rules/executions.js";
import { fleet } from "../rules/fleet.js";
import { machines } from "../rules/machines.js";
import { system } from "../rules/system.js";
import { Trial } from "../rules/trial.js";
import { workflows } from "../rules/workflows.js";
import { operatorRoutes, ROOT } from "../support/site.js";
import { expect, test } from "../support/test.js";

const AREAS = { access, automation, calendar, certificates, changes, executions, fleet, machines, system, workflows };

test("every action of the router has a stated expectation", () => {
  const actions = operatorRoutes().flatMap((path) => path.match(/^\/actions\/([\w-]+)$/)?.[1] ?? []);
  const cases = Object.values(AREAS).flatMap((area) => Object.entries(area.cases));
  expect(cases.map(([action]) => action).sort()).toEqual(actions.sort());
  for (const [, form] of cases) {
    if ("triedIn" in form) expect(existsSync(`${ROOT}/${form.triedIn}`), form.triedIn).toBe(true);
  }
});

for (const [name, area] of Object.entries(AREAS)) {
  test.describe(() => {
    test.describe.configure({ mode: "parallel", timeout: 480_000 });
    test.use({ config: area.config ?? "", viewport: { width: 1280, height: 800 } });

    test(`the forms for ${name} keep the rules`, async ({ page, site }) => {
      for (const [action, form] of Object.entries(area.cases)) {
        if ("triedIn" in form) continue;
        const trial = new Trial(page, site, action, form);
        await test.step(action, async () => {
          await trial.begin();
          await test.step("Enter", () => trial.pressEnter());
          await test.step("another record, and Back", () => trial.leaveAndComeBack());
          await test.step("a restart while typing", () => trial.restartServer());
          await test.step("an ended session", () => trial.endSession());
          await test.step("a second tab's change", () => trial.changeInSecondTab());
          await test.step("a slow double click", () => trial.doubleClick());
        });
      }
    });
  });
}
