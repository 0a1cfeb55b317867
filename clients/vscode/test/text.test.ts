import assert from "node:assert/strict";
import { test } from "node:test";
import { exactValue, plain, readProgress } from "../src/text";

test("a notification's text has no link and nothing hidden, and is short", () => {
  assert.equal(plain("[a](command:b)\n\u202ec"), "[a] (command:b) c");
  assert.equal(plain("[a]\u200b(command:b)"), "[a] (command:b)");
  assert.equal(plain("x".repeat(1000)), `${"x".repeat(300)}…`);
});

test("a value keeps its digits and its order", () => {
  const answer = '{"id":1,"result":{"value":{"2":1.10,"1":[12345678901234567890123,1e400]}}}';
  const lines = [
    "{",
    '  "2": 1.10,',
    '  "1": [',
    "    12345678901234567890123,",
    "    1e400",
    "  ]",
    "}",
  ];
  assert.equal(exactValue(answer), lines.join("\n"));
  const long = `{"result":{"value":[${"1.0,".repeat(300_000)}2]}}`;
  assert.equal(exactValue(long), long);
});

test("any JSON is a report of progress", () => {
  const cases: [unknown, unknown][] = [
    ["page 1", { message: "page 1" }],
    [null, { message: "null" }],
    [{ rows: 3 }, { message: '{"rows":3}' }],
    [
      { progress: 1, total: 4 },
      { message: "1 of 4", percent: 25 },
    ],
    [
      { progress: 9, total: 4, message: "late" },
      { message: "late", percent: 100 },
    ],
    [{ progress: 1, total: 0, message: "soon" }, { message: "soon" }],
  ];
  for (const [value, expected] of cases) assert.deepEqual(readProgress(value), expected);
});
