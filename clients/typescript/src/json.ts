/** JSON that loses nothing: numbers keep their digits, and a value that would silently vanish is an error. */

import { classOf, isBinary, randomHex, toBase64 } from "./bytes.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;
const MAY_BE_ROUNDED = /[:,[]\s*-?(?:[\d.]{16}|[\d.]+[eE])/;
const WRITTEN_AS_EMPTY = ["Map", "Set", "Blob", "File", "Promise", "Headers"];

/** A number that is sent as it is written, such as `new ExactNumber("10.50")`. */
export class ExactNumber {
  constructor(readonly text: string) {
    if (typeof text !== "string" || !NUMBER.test(text)) {
      throw new TypeError('An ExactNumber takes a JSON number as a string, such as "10.50"');
    }
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  valueOf(): number {
    return Number(this.text);
  }
}

export function isoTime(name: string, date: Date): string {
  if (Number.isNaN(date.getTime())) {
    throw new TypeError(`${name} is an invalid Date`);
  }
  return date.toISOString();
}

/** Returns JSON in which a `bigint` or an `ExactNumber` is a number, a `Date` is ISO 8601, and bytes are base64. */
export function toJson(fields: unknown): string {
  const mark = randomHex(); // `JSON.stringify` cannot write such a number, so it writes a marked string to be unquoted.

  function replace(this: Record<string, unknown>, name: string, converted: unknown): unknown {
    const value = this[name]; // As it was before its `toJSON`.
    if (typeof value === "bigint" || value instanceof ExactNumber) {
      return `<${mark}${value.toString()}${mark}>`;
    }
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new TypeError(`${name} is ${value}, which JSON cannot hold`);
    }
    if (typeof value !== "object") {
      return converted;
    }
    if (value === converted && WRITTEN_AS_EMPTY.includes(classOf(value))) {
      throw new TypeError(`${name || "The body"} is a ${classOf(value)}, which JSON cannot hold`);
    }
    if (classOf(value) === "Date") {
      return isoTime(name, value as Date);
    }
    return isBinary(value) ? toBase64(value) : converted;
  }

  return JSON.stringify(fields, replace).replaceAll(`"<${mark}`, "").replaceAll(`${mark}>"`, "");
}

/** Parses JSON. A number that would be rounded becomes a `bigint` if it is an integer, or else an `ExactNumber`. */
export function fromJson(text: string): unknown {
  if (!MAY_BE_ROUNDED.test(text)) {
    return JSON.parse(text);
  }
  const mark = randomHex(); // Node 20 does not show a reviver the source, so such numbers are made marked strings.
  let inString = false;
  const marked = text.replace(TOKEN, (token) => {
    if (token === '"') {
      inString = !inString;
    }
    return !inString && NUMBER.test(token) && isRounded(token) ? `"${mark}${token}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) => {
    if (typeof value !== "string" || !value.startsWith(mark)) {
      return value;
    }
    const number = value.slice(mark.length);
    return isInteger(number) ? BigInt(number) : new ExactNumber(number);
  });
}

function isInteger(number: string): boolean {
  return /^-?\d+$/.test(number);
}

function isRounded(number: string): boolean {
  const nearest = Number(number);
  if (isInteger(number)) {
    return !Number.isSafeInteger(nearest);
  }
  return significantDigits(number) !== significantDigits(String(nearest));
}

function significantDigits(number: string): string | undefined {
  return /[1-9](?:\d*[1-9])?/.exec(number.replace(/e.*|\./gi, ""))?.[0];
}
