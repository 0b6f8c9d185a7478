// Writes src/generated from the OpenAPI document: this checkout's, or that of the server at NOTIFYKIT_OPENAPI_URL.

import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";

import openapiTS, { astToString, stringToAST } from "openapi-typescript";

const CHECKOUT = new URL("../../../", import.meta.url);
const GENERATED = new URL("../src/generated/", import.meta.url);

async function readDocument() {
  const url = process.env.NOTIFYKIT_OPENAPI_URL;
  if (url) {
    const response = await fetch(url);
    if (!response.ok || response.headers.get("Content-Type") !== "application/json") {
      throw new Error(`${url} is not an OpenAPI document (${response.status}). Its path is /api/v1/openapi.json`);
    }
    return response.json();
  }
  const env = { ...process.env, NOTIFYKIT_ENV_FILE: devNull };
  const options = { cwd: CHECKOUT, env, stdio: ["ignore", "pipe", "inherit"], maxBuffer: Infinity };
  execFileSync("bin/install", options);
  return JSON.parse(execFileSync(".venv/bin/python", ["manage.py", "openapi"], options));
}

/** Returns the type of a request's field, if the client can write more kinds of value than JSON has. */
function widened(schema) {
  const types = [schema.type].flat();
  let wide;
  if (schema.format === "date-time") {
    wide = "string | Date";
  } else if (schema.format === "binary") {
    wide = "string | Blob | Uint8Array | ArrayBuffer";
  } else if (schema.contentEncoding === "base64") {
    wide = "string | Uint8Array | ArrayBuffer";
  } else if (schema.additionalProperties === true) {
    // An index signature would refuse a value whose type is an interface or a class.
    wide = types.includes("string") ? "string | object" : "object";
  } else {
    return undefined;
  }
  return stringToAST(`type Wide = ${wide}${types.includes("null") ? " | null" : ""}`)[0].type;
}

/** Returns what a method takes after the parameters of its path, and whether that can be left out. */
function inputOf({ requestBody, parameters = [] }) {
  const form = requestBody?.content["multipart/form-data"];
  const body = (form ?? requestBody?.content["application/json"])?.schema;
  const query = parameters.filter((parameter) => parameter.in === "query");
  if (body && (body.additionalProperties !== false || body.properties)) {
    return { input: form ? "form" : "json", required: Boolean(requestBody.required) };
  }
  return query.length ? { input: "query", required: query.some((parameter) => parameter.required) } : {};
}

function* callsIn(document) {
  for (const [path, operations] of Object.entries(document.paths)) {
    for (const [method, operation] of Object.entries(operations)) {
      const names = (operation.parameters ?? []).map((parameter) => parameter.name);
      const { input, required } = inputOf(operation);
      const paged = method === "get" && names.includes("page");
      yield {
        id: operation.operationId,
        route: { method: method.toUpperCase(), path, input, paged },
        required,
        canStart: names.includes("Prefer"),
        comment: [`${operation.summary}.`, operation.description].filter(Boolean).join("\n\n"),
      };
    }
  }
}

function signature({ id, route, required, comment }, returns) {
  const parameters = [...route.path.matchAll(/\{(\w+)\}/g)].map(([, name]) => `${name}: string`);
  if (route.input) {
    const type = { json: "JsonBody", form: "FormBody", query: "Query" }[route.input];
    parameters.push(`${route.input === "query" ? "query" : "fields"}${required ? "" : "?"}: ${type}<"${id}">`);
  }
  parameters.push("options?: CallOptions");
  return `/** ${comment.replaceAll("*/", "*\\/")} */\n${id}(${parameters.join(", ")}): ${returns};`;
}

function plainSignature(call) {
  const reply = `Reply<"${call.id}"${call.canStart ? ", 200" : ""}>`; // A 202 with an operation has to be asked for.
  return signature(call, call.route.paged ? `Pages<${reply}>` : `Promise<${reply}>`);
}

function startSignature(call) {
  return signature(call, `Promise<Operation<Reply<"${call.id}", 200>>>`);
}

function callsModule(document) {
  const calls = [...callsIn(document)];
  const routes = Object.fromEntries(calls.map(({ id, route }) => [id, route]));
  const channels = Object.keys(document.components.schemas.Notification.discriminator.mapping);
  const sends = channels.map((channel) => [channel, document.paths[`/notifications/${channel}`].post.operationId]);
  return `import type { Pages } from "../pages.js";
import type { CallOptions, FormBody, JsonBody, Operation, Query, Reply, Route } from "../types.js";

export interface Calls {
${calls.map(plainSignature).join("\n")}
}

export interface BackgroundCalls {
${calls
  .filter((call) => call.canStart)
  .map(startSignature)
  .join("\n")}
}

export const ROUTES: Record<keyof Calls, Route> = ${JSON.stringify(routes, null, 2)};

export const SENDS = new Map<string, keyof Calls>(${JSON.stringify(sends)});
`;
}

const document = await readDocument();
const modules = {
  "calls.ts": callsModule(document),
  "replies.ts": astToString(await openapiTS(structuredClone(document))),
  // `immutable` lets a request hold read-only arrays, such as those written `as const`.
  "requests.ts": astToString(await openapiTS(structuredClone(document), { immutable: true, transform: widened })),
};
rmSync(new URL("../dist/", import.meta.url), { recursive: true, force: true }); // tsc leaves deleted modules there.
mkdirSync(GENERATED, { recursive: true });
for (const [name, source] of Object.entries(modules)) {
  writeFileSync(new URL(name, GENERATED), source);
}
