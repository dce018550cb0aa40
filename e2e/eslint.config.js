import javascript from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  javascript.configs.recommended,
  ...typescript.configs.recommended,
  // The type checker knows the browser's globals, and reports any name that is not defined.
  { files: ["public/*.js"], rules: { "no-undef": "off" } },
];
