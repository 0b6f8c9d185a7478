/** Builds requests. Each is built once, so that every retry is the same request. */

import { classOf, isBinary, randomHex, toHex, utf8 } from "./bytes.js";
import { ApiError } from "./errors.js";
import { ROUTES } from "./generated/calls.js";
import { isoTime, toJson } from "./json.js";
import type { Route } from "./types.js";

const MAX_REQUEST_MB = 20;
const PARAMETER = /\{(\w+)\}/g;
const PATTERNS = Object.values(ROUTES).map(({ path }) => ({
  path,
  pattern: new RegExp(`^${path.replace(PARAMETER, "[^/]+")}$`),
}));

export interface ApiRequest {
  method: string;
  /** The path under `/api/v1`, with its query. */
  target: string;
  headers: Record<string, string>;
  body?: Blob | FormData;
}

export function parameterCount(route: Route): number {
  return route.path.match(PARAMETER)?.length ?? 0;
}

export function buildRequest(route: Route, parameters: unknown[], input: unknown = {}): ApiRequest {
  const request = { method: route.method, target: pathOf(route, parameters), headers: {} };
  if (typeof input !== "object" || input === null) {
    throw new TypeError(`${route.method} ${route.path} takes its fields as an object`);
  }
  switch (route.input) {
    case "json":
      return { ...request, body: withinLimit(new Blob([toJson(input)], { type: "application/json" })) };
    case "form":
      return { ...request, body: formOf(input) };
    case "query":
      return { ...request, target: request.target + queryOf(input) };
    default:
      return request;
  }
}

/** Adds the `Idempotency-Key`: a digest of the caller's, since a header cannot carry all text, or else a random one. */
export async function withIdempotencyKey(request: ApiRequest, key?: string | null): Promise<ApiRequest> {
  if (key === "") {
    throw new TypeError("idempotencyKey must not be empty");
  }
  const header = key == null ? randomHex() : toHex(await crypto.subtle.digest("SHA-256", utf8(key)));
  return { ...request, headers: { ...request.headers, "Idempotency-Key": header } };
}

function pathOf(route: Route, parameters: unknown[]): string {
  const remaining = [...parameters];
  const path = route.path.replace(PARAMETER, (_, name: string) => {
    const value = remaining.shift();
    if (typeof value !== "string" || ["", ".", ".."].includes(value)) {
      throw new TypeError(`${name} must be a string that is not empty, "." or ".."`);
    }
    return encodeURIComponent(value);
  });
  // An id can spell another call's path: getting the subscriber "export" would download them all.
  const decoded = decodeURIComponent(path);
  const other = PATTERNS.find((each) => each.path !== route.path && each.pattern.test(decoded));
  if (other && parameters.length > 0) {
    throw new TypeError(`${JSON.stringify(parameters[0])} is not a name or an id: it would call ${other.path}`);
  }
  return path;
}

function given(fields: object): [string, unknown][] {
  return Object.entries(fields).filter(([, value]) => value != null);
}

function textOf(name: string, value: unknown): string {
  if (classOf(value) === "Date") {
    return isoTime(name, value as Date);
  }
  return typeof value === "object" ? toJson(value) : String(value);
}

/** Returns a query, which cannot nest: an object's entries are named as `metadata.orderId`. */
function queryOf(fields: object): string {
  const query = new URLSearchParams();
  for (const [name, value] of given(fields)) {
    if (classOf(value) === "Object") {
      given(value as object).forEach(([key, inner]) => query.append(`${name}.${key}`, textOf(key, inner)));
    } else {
      query.append(name, textOf(name, value));
    }
  }
  return query.size > 0 ? `?${query}` : "";
}

function formOf(fields: object): FormData {
  const form = new FormData();
  for (const [name, value] of given(fields)) {
    if (name !== "file") {
      form.append(name, textOf(name, value));
    } else if (typeof value === "string" || isBinary(value) || ["Blob", "File"].includes(classOf(value))) {
      form.append(name, withinLimit(new Blob([value as BlobPart])), "upload");
    } else {
      throw new TypeError("file must be the file's content: bytes, a Blob or text");
    }
  }
  return form;
}

function withinLimit(content: Blob): Blob {
  if (content.size > MAX_REQUEST_MB * 2 ** 20) {
    throw new ApiError({ status: 413, code: "too_large", error: `The request is larger than ${MAX_REQUEST_MB} MB` });
  }
  return content;
}
