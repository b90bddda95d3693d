// Prints a JSON Schema for each type in types.ts, and one for the units.
const { readFileSync } = require("fs");
const { createGenerator } = require("ts-json-schema-generator");

const generator = createGenerator({ path: "types.ts", expose: "none", jsDoc: "none", functions: "hide", skipTypeCheck: true });
const units = require("./node_modules/@grafana/grafana-foundation-sdk/dist/units/types.gen.js");
const schemas = { unit: { enum: Object.values(units) } };
for (const [, name] of readFileSync("types.ts", "utf8").matchAll(/^export type (\w+)/gm)) {
  schemas[name] = generator.createSchema(name);
}
console.log(JSON.stringify(schemas));
