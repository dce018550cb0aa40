import { Fleet } from "../support/fleet.js";
import { expect } from "../support/test.js";
import type { Area } from "./case.js";

export const changes: Area = {
  cases: {
    "affected-nodes": {
      async arrange(site) {
        const timestamp = new Date().toISOString();
        const events = [{ status: "success", timestamp, property: "content", old_value: "a", new_value: "b" }];
        const resources = [{ resource_type: "File", resource_title: "/etc/motd", timestamp, events }];
        await new Fleet(site).report("web1", 1, { status: "changed", resources });
        return "/timeline/resources?search=File[/etc/motd]";
      },
      button: "List these nodes",
      enter: "nothing",
      meanwhile: "It changes nothing, and leads to a list that names each node",
      async expectDone(site) {
        expect((await site.api<{ total: number }>("executions")).total).toBe(0);
      },
    },
    // These need a Puppet Server, or the demo's stand-in.
    "start-impact": { triedIn: "e2e/tests/code.spec.ts" },
    "cancel-impact": { triedIn: "server/tests/it/changes/shipping.rs" },
  },
};
