/** Bytes as text, and text as bytes, without Node's `Buffer`. */

const PIECE = 8192; // Few enough to pass as arguments.

export type Bytes = Uint8Array<ArrayBuffer>;

/** Returns a value's built-in class. Unlike `instanceof`, it works across realms, such as a test runner's sandbox. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function isBinary(value: unknown): value is Uint8Array | ArrayBuffer {
  return ["Uint8Array", "ArrayBuffer"].includes(classOf(value));
}

export function utf8(text: string): Bytes {
  return new TextEncoder().encode(text);
}

export function concatenate(parts: Uint8Array[]): Bytes {
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export function toHex(data: Uint8Array | ArrayBuffer): string {
  return Array.from(new Uint8Array(data), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export function toBase64(data: Uint8Array | ArrayBuffer): string {
  const bytes = new Uint8Array(data);
  let binary = "";
  for (let start = 0; start < bytes.length; start += PIECE) {
    binary += Reflect.apply(String.fromCharCode, null, bytes.subarray(start, start + PIECE));
  }
  return btoa(binary);
}

export function fromBase64(text: string): Bytes {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

export function randomHex(): string {
  return toHex(crypto.getRandomValues(new Uint8Array(16)));
}
