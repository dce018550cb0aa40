import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "@playwright/test";
import { Ajv2020 } from "ajv/dist/2020.js";
import { parse } from "yaml";
import { ROOT } from "../support/site.js";

test("the published schema accepts the examples, and refuses a wrong key", () => {
  const isValid = new Ajv2020({ strict: false }).compile(
    JSON.parse(readFileSync(`${ROOT}/docs/workflow.schema.json`, "utf8")),
  );
  for (const file of readdirSync(`${ROOT}/examples`)) {
    expect(
      isValid(parse(readFileSync(`${ROOT}/examples/${file}`, "utf8"))),
      `${file}: ${JSON.stringify(isValid.errors)}`,
    ).toBe(true);
  }
  expect(isValid({ steps: { a: { nodes: "role = 'a'", do: { task: "t", wiht: {} } } } })).toBe(false);
});
