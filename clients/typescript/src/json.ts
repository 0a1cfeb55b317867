/** JSON that loses nothing silently: large integers are bigints, and what JSON lacks throws. */

import { randomUUID } from "node:crypto";

/** Carries a number's digits through the built-in functions, in a string that no data can hold. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, "g");
const MAY_HOLD_LARGE_INTEGER = /[:,[]\s*-?\d{16}/;
const INTEGER = /^-?\d+$/;

/**
 * The original digits of the numbers that JavaScript would write differently, such as `1.10`: a
 * text for a number, and a map by key or index for an object or an array.
 */
export type Digits = string | Map<string, Digits>;

/** The digits that `parse` has seen, by the object or array that holds each number and its key. */
const originalDigits = new WeakMap<object, Map<string, string>>();

export function parse(text: string): unknown {
  // Only an approver or a hook sends values back, so only their messages need the digits kept.
  const mayBeEdited = text.includes('"approvalId"') || text.includes('"hooks/');
  if (!mayBeEdited && !MAY_HOLD_LARGE_INTEGER.test(text)) return JSON.parse(text);
  const marked = markNumbers(
    text,
    (digits) => isLargeInteger(digits) || (mayBeEdited && String(Number(digits)) !== digits),
  );
  return JSON.parse(marked, function (this: object, key, value) {
    if (typeof value !== "string" || !value.startsWith(MARK)) return value;
    const digits = value.slice(MARK.length);
    if (isLargeInteger(digits)) return BigInt(digits);
    originalDigits.set(this, (originalDigits.get(this) ?? new Map()).set(key, digits));
    return Number(digits);
  });
}

/**
 * Puts each wanted number into a marked string. Strings are skipped by hand, because a pattern for
 * one would overflow the stack on millions of escapes.
 */
function markNumbers(text: string, isWanted: (digits: string) => boolean): string {
  const tokens = /"|-?\d[\d.eE+-]*/g;
  let marked = "";
  let copied = 0;
  for (let token = tokens.exec(text); token; token = tokens.exec(text)) {
    if (token[0] === '"') {
      tokens.lastIndex = endOfString(text, tokens.lastIndex);
    } else if (isWanted(token[0])) {
      marked += `${text.slice(copied, token.index)}"${MARK}${token[0]}"`;
      copied = tokens.lastIndex;
    }
  }
  return marked + text.slice(copied);
}

/** The index after the quote that closes the string whose content begins at `start`. */
function endOfString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (text[quote - backslashes - 1] === "\\") backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return text.length;
}

function isLargeInteger(digits: string): boolean {
  return INTEGER.test(digits) && !Number.isSafeInteger(Number(digits));
}

export function stringify(message: unknown): string {
  return markedText(message).replace(MARKED, "$1");
}

/** A copy for `stringify`, which later changes to `message` do not reach. */
export function snapshot<T>(message: T): T {
  return message === undefined ? message : JSON.parse(markedText(message));
}

function markedText(message: unknown): string {
  return JSON.stringify(message, (key, value) => {
    if (typeof value === "bigint") return `${MARK}${value}`;
    const isLost =
      (typeof value === "number" && !Number.isFinite(value)) ||
      value instanceof Map ||
      value instanceof Set;
    if (isLost) throw new TypeError(`'${key}' is ${value}, which JSON cannot hold`);
    return value;
  });
}

/** The digits in a value that `parse` has given, from a message for an approver or a hook. */
export function digitsOf(value: unknown): Digits | undefined {
  if (!isData(value)) return undefined;
  const digits = new Map<string, Digits>(originalDigits.get(value));
  for (const [key, member] of Object.entries(value)) {
    const inner = digitsOf(member);
    if (inner) digits.set(key, inner);
  }
  return digits.size > 0 ? digits : undefined;
}

/**
 * A copy for `stringify`, in which a double has its digits if it is still in its place, or in the
 * object that it came in, wherever that has been moved.
 */
export function withDigits(value: unknown, digits: Digits | undefined): unknown {
  if (!isData(value)) {
    return typeof digits === "string" && Object.is(value, Number(digits)) ? MARK + digits : value;
  }
  const own = originalDigits.get(value);
  const byPlace = typeof digits === "string" ? undefined : digits;
  return mapMembers(value, (member, key) => withDigits(member, own?.get(key) ?? byPlace?.get(key)));
}

/** A copy for `stringify`, whose large doubles will not be parsed back as bigints. */
export function withExponents(value: unknown): unknown {
  const isLarge = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isLarge ? MARK + (value as number).toExponential() : mapMembers(value, withExponents);
}

function mapMembers(value: unknown, change: (member: unknown, key: string) => unknown): unknown {
  if (Array.isArray(value)) return value.map((member, index) => change(member, String(index)));
  if (!isData(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, change(each, key)]));
}

function isData(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
}
