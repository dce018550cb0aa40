import type { Site } from "../support/site.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

const GREET = "parameters: { word: { default: hello } }\nsteps: { pause: { wait: 1ms } }";
const GATES = "steps: { staging: { approval: Staging? }, production: { after: staging, approval: Production? } }";

/** Starts a saved workflow, and gives the address of its execution's page. */
async function start(site: Site, workflow: string, options: object = {}): Promise<string> {
  const { id } = await site.api(`workflows/${workflow}/executions`, "POST", JSON.stringify(options));
  return `/executions/${id}`;
}

async function executionsOf(site: Site, workflow: string) {
  return (await site.api(`executions?workflow=${workflow}`)).items;
}

/** Gives the API path of a workflow's newest execution. */
async function newest(site: Site, workflow: string): Promise<string> {
  return `executions/${(await executionsOf(site, workflow))[0].id}`;
}

async function untilAllAre(site: Site, workflow: string, state: string): Promise<void> {
  const states = async () => [
    ...new Set((await executionsOf(site, workflow)).map((execution: { state: string }) => execution.state)),
  ];
  await expect.poll(states, { timeout: 90_000 }).toEqual([state]);
}

export const executions: Area = {
  cases: {
    "run-workflow": {
      async arrange(site) {
        await site.api("workflows/greet", "PUT", GREET);
        await site.api("workflows/other", "PUT", GREET);
        return "/workflows/greet/run";
      },
      type: { "open[word]": "goodbye" },
      button: "Start",
      enter: "previews",
      other: "/workflows/other/run",
      meanwhile: (site) => site.api("workflows/greet", "PUT", GREET.replace("1ms", "2ms")),
      async expectDone(site) {
        expect(await executionsOf(site, "greet")).toMatchObject([{ version: 2, parameters: { word: "goodbye" } }]);
      },
    },
    "save-execution": {
      async arrange(site) {
        const address = await start(site, "command", { only: 'role = "web"', parameters: { command: "uptime" } });
        await untilAllAre(site, "command", "succeeded");
        return address;
      },
      type: { name: "load" },
      button: "Save",
      enter: "submits",
      meanwhile: (site) => site.api("workflows/load", "PUT", GREET),
      restore: (site) => site.api("workflows/load", "DELETE"),
      async expectDone(site) {
        expect(await site.api("workflows/load")).toMatchObject({ steps: { command: { do: { command: "uptime" } } } });
      },
    },
    "control-execution": {
      async arrange(site) {
        await site.api("workflows/long", "PUT", "steps: { pause: { wait: 1h } }");
        return start(site, "long");
      },
      about: { control: "pause" },
      button: "Pause",
      enter: "nothing",
      meanwhile: async (site) => site.api(`${await newest(site, "long")}/cancel`, "POST"),
      restore: (site) => start(site, "long"),
      async expectDone(site) {
        expect(await executionsOf(site, "long")).toMatchObject([{ state: "paused" }, { state: "cancelled" }]);
      },
    },
    "answer-step": {
      async arrange(site) {
        await site.api("workflows/gates", "PUT", GATES);
        return start(site, "gates");
      },
      type: { note: "Looks fine" },
      button: "Approve",
      enter: "nothing",
      meanwhile: async (site) => site.api(`${await newest(site, "gates")}/steps/staging/approve`, "POST"),
      restore: (site) => start(site, "gates"),
      async expectDone(site) {
        const { steps } = await site.api(await newest(site, "gates"));
        expect(steps).toMatchObject([{ reason: "Approved by ops: Looks fine" }, { awaits_approval: true }]);
      },
    },
    "remedy-node": {
      async arrange(site) {
        site.script("converge", "exit 1");
        site.script("tasks/slow", 'echo "$NODE" >>started; sleep 20');
        await site.nodes("web1", "lost1", "lost2");
        const address = await start(site, "converge", { only: 'name = "web1"' });
        await untilAllAre(site, "converge", "failed");
        return address;
      },
      type: { note: "Mended" },
      button: "Retry it",
      enter: "nothing",
      async meanwhile(site) {
        await site.api(`${await newest(site, "converge")}/resume`, "POST");
        await untilAllAre(site, "converge", "failed");
      },
      async expectDone(site) {
        const { items } = await site.api(`${await newest(site, "converge")}/nodes`);
        expect(items[0].note).toBe("Retried by ops: Mended");
        expect(items[0].jobs).toHaveLength(3);
      },
    },
    "settle-job": {
      async arrange(site) {
        await site.api(
          "workflows/slow",
          "PUT",
          "steps: { a: { nodes: name ~ '.', timeout: 10s, do: { task: slow } } }",
        );
        await start(site, "slow", { only: 'name = "lost1"' });
        const address = await start(site, "slow", { only: 'name = "lost2"' });
        await expect.poll(() => site.read("started").trim().split("\n")).toHaveLength(2);
        await Promise.all([site.stopAgent("lost1"), site.stopAgent("lost2")]);
        await untilAllAre(site, "slow", "paused");
        return address;
      },
      button: "It succeeded",
      enter: "nothing",
      async meanwhile(site) {
        const execution = await newest(site, "slow");
        const [job] = (await site.api(`${execution}/jobs`)).items;
        await site.api(`${execution}/jobs/${job.id}/settle`, "POST", JSON.stringify({ verdict: "failed" }));
      },
      restore: async (site) => `/executions/${(await executionsOf(site, "slow"))[1].id}`,
      async expectDone(site) {
        expect(await executionsOf(site, "slow")).toMatchObject([{ state: "failed" }, { state: "succeeded" }]);
      },
    },
  },
};
