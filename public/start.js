import load, { hydrate } from "./thenward.js";

await load();
hydrate();
