import assert from "node:assert/strict";
import { test } from "node:test";
import { parse } from "../dist/json.js";

test("a string with millions of escapes is read", () => {
  const text = "\n".repeat(8_000_000);
  const [read, large] = parse(`[${JSON.stringify(text)},12345678901234567890]`);
  assert.ok(read === text);
  assert.equal(large, 12345678901234567890n);
});
