/** Verifies the webhooks that NotifyKit sends. */

import { type Bytes, concatenate, fromBase64, isBinary, toBase64, toHex, utf8 } from "./bytes.js";
import { InvalidSignature } from "./errors.js";
import { fromJson } from "./json.js";

const SECRET = /^whsec_([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?$/;

/** A `Headers`, or an object of them such as Node's `request.headers`. */
export type WebhookHeaders = Pick<Headers, "get"> | Readonly<Record<string, string | readonly string[] | undefined>>;

export interface VerifyOptions {
  /** How far the signature's time may be from this machine's, either way. The default is 300. */
  toleranceSeconds?: number | undefined;
}

interface Scheme {
  timestamp: string;
  signatures: string[];
  /** What is signed before the body. */
  prefix: string;
  keyOf(secret: string): Bytes;
  encode(signature: ArrayBuffer): string;
}

/**
 * Returns a webhook's payload, or `undefined` if its body is empty. Throws `InvalidSignature` unless the raw body was
 * signed recently with the secret, or with one of several.
 */
export async function verifyWebhook<Payload = unknown>(
  body: string | Uint8Array | ArrayBuffer,
  headers: WebhookHeaders,
  secret: string | readonly string[],
  { toleranceSeconds = 300 }: VerifyOptions = {},
): Promise<Payload> {
  const secrets = [secret].flat().map((text) => String(text).trim());
  if (secrets.length === 0 || !secrets.every((text) => SECRET.test(text))) {
    throw new TypeError("A signing secret is whsec_ and then at least 24 bytes in base64");
  }
  if (typeof body !== "string" && !isBinary(body)) {
    throw new TypeError("body must be the request's raw bytes or text, not parsed JSON");
  }
  const bytes = typeof body === "string" ? utf8(body) : new Uint8Array(body);
  const { timestamp, signatures, prefix, keyOf, encode } = schemeOf(headers);
  const content = concatenate([utf8(prefix), bytes]);
  const expected = await Promise.all(secrets.map(async (text) => encode(await hmac(keyOf(text), content))));

  if (!signatures.some((theirs) => expected.some((ours) => equalInConstantTime(theirs, ours)))) {
    throw new InvalidSignature("No signature matches this body and secret");
  }
  const isRecent = /^\d{1,12}$/.test(timestamp) && Math.abs(Date.now() / 1000 - Number(timestamp)) <= toleranceSeconds;
  if (!isRecent) {
    throw new InvalidSignature(`The signature's time is not within ${toleranceSeconds} seconds of this machine's`);
  }
  return (bytes.length > 0 ? fromJson(new TextDecoder().decode(bytes)) : undefined) as Payload;
}

function schemeOf(headers: WebhookHeaders): Scheme {
  // Only the standard scheme covers webhook-id, so when it is there the other cannot stand in for it.
  const standard = headerIn(headers, "webhook-signature");
  if (standard !== undefined) {
    const timestamp = headerIn(headers, "webhook-timestamp") ?? "";
    return {
      timestamp,
      signatures: valuesAfter("v1,", standard.split(" ")),
      prefix: `${headerIn(headers, "webhook-id") ?? ""}.${timestamp}.`,
      keyOf: (secret) => fromBase64(secret.replace(/^whsec_|=/g, "")),
      encode: toBase64,
    };
  }
  const parts = headerIn(headers, "x-webhook-signature")?.split(",");
  if (!parts) {
    throw new InvalidSignature("The request has no signature header");
  }
  const [timestamp = ""] = valuesAfter("t=", parts);
  return { timestamp, signatures: valuesAfter("v1=", parts), prefix: `${timestamp}.`, keyOf: utf8, encode: toHex };
}

function headerIn(headers: WebhookHeaders, name: string): string | undefined {
  if (typeof headers.get === "function") {
    return headers.get(name) ?? undefined;
  }
  const value = Object.entries(headers).find(([written]) => written.toLowerCase() === name)?.[1];
  return value == null ? undefined : [value].flat().join(" ");
}

function valuesAfter(label: string, parts: string[]): string[] {
  const labelled = parts.map((part) => part.trim()).filter((part) => part.startsWith(label));
  return labelled.map((part) => part.slice(label.length));
}

async function hmac(key: Bytes, content: Bytes): Promise<ArrayBuffer> {
  const imported = await crypto.subtle.importKey("raw", key, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return crypto.subtle.sign("HMAC", imported, content);
}

function equalInConstantTime(theirs: string, ours: string): boolean {
  let difference = theirs.length ^ ours.length;
  for (let index = 0; index < ours.length; index++) {
    difference |= theirs.charCodeAt(index) ^ ours.charCodeAt(index);
  }
  return difference === 0;
}
