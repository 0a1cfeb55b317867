/** JSON that loses nothing silently: large integers are bigints, and what has no JSON form throws. */

import { randomUUID } from "node:crypto";

/** Carries a number's digits through the built-in functions, in a string that no data can hold. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, "g");
const MAY_HOLD_LARGE_INTEGER = /[:,[]\s*-?\d{16}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const INTEGER = /^-?\d+$/;

/** The digits of a value's doubles, where JavaScript would write others, in that value's shape. */
export type Digits = string | Map<string, Digits>;

/** By the object or array that holds the number, and its key there. */
const written = new WeakMap<object, Map<string, string>>();

export function parse(text: string): unknown {
  const mayBeEdited = text.includes('"approvalId"');
  if (!mayBeEdited && !MAY_HOLD_LARGE_INTEGER.test(text)) return JSON.parse(text);
  const marked = text.replace(STRING_OR_NUMBER, (token) => {
    if (token.startsWith('"')) return token;
    const isMarked = INTEGER.test(token)
      ? !Number.isSafeInteger(Number(token))
      : mayBeEdited && String(Number(token)) !== token;
    return isMarked ? `"${MARK}${token}"` : token;
  });
  return JSON.parse(marked, function (this: object, key, value) {
    if (typeof value !== "string" || !value.startsWith(MARK)) return value;
    const digits = value.slice(MARK.length);
    if (INTEGER.test(digits)) return BigInt(digits);
    written.set(this, (written.get(this) ?? new Map()).set(key, digits));
    return Number(digits);
  });
}

export function stringify(message: unknown): string {
  const text = JSON.stringify(message, (key, value) => {
    if (typeof value === "bigint") return `${MARK}${value}`;
    const isLost =
      (typeof value === "number" && !Number.isFinite(value)) ||
      value instanceof Map ||
      value instanceof Set;
    if (isLost) throw new TypeError(`'${key}' is ${value}, which JSON cannot hold`);
    return value;
  });
  return text.replace(MARKED, "$1");
}

/** For a part of a message about an approval, as `parse` gave it. */
export function digitsOf(value: unknown): Digits | undefined {
  if (!isData(value)) return undefined;
  const digits = new Map<string, Digits>(written.get(value));
  for (const [key, member] of Object.entries(value)) {
    const inner = digitsOf(member);
    if (inner) digits.set(key, inner);
  }
  return digits.size > 0 ? digits : undefined;
}

/** A copy for `stringify`, in which each double that is still in its place has its digits. */
export function withDigits(value: unknown, digits: Digits | undefined): unknown {
  if (digits === undefined) return value;
  if (typeof digits === "string") return Object.is(value, Number(digits)) ? MARK + digits : value;
  return mapMembers(value, (member, key) => withDigits(member, digits.get(key)));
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
