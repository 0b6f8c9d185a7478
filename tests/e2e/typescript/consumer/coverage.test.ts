import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { SubscriberClient } from "notifykit-client";

import { answer, listen } from "./support.js";

// Providers and payment gateways post to these, with signatures of their own.
const NOT_FOR_CLIENTS = ["receiveProviderEvents", "receivePaymentEvent"];
const ARGUMENTS = [[], ["x"], ["x", {}], ["x", ["x"]], [[{}]]];

const document = JSON.parse(readFileSync("openapi.json", "utf8"));

function methodsOf(client: object): Function[] {
  const prototype = Object.getPrototypeOf(client);
  const own = Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor");
  const grouped = Object.values(client).flatMap((each) =>
    each instanceof Function ? each : Object.values<Function>(each),
  );
  return [...own.map((name) => prototype[name].bind(client)), ...grouped];
}

test("every operation in the OpenAPI document has a method, and one more if it can run in the background", async (t) => {
  const { url, client, received } = await listen(t, answer(400));
  const me = new SubscriberClient({ baseUrl: url, token: "token" });
  const channels = Object.keys(document.components.schemas.Notification.discriminator.mapping);

  for (const method of [...methodsOf(client), ...methodsOf(me)]) {
    for (const given of [...ARGUMENTS, ...(method.name === "bound send" ? channels.map((type) => [{ type }]) : [])]) {
      const result = method(...given);
      await (result[Symbol.asyncIterator]?.().next() ?? result).catch(() => {});
    }
  }

  const called = new Set(
    received.map(({ method, url, headers }) => `${method} ${url.split("?")[0]} ${headers.prefer}`),
  );
  const missing = [];
  for (const [path, operations] of Object.entries<object>(document.paths)) {
    for (const [method, { operationId, parameters = [] }] of Object.entries(operations)) {
      const call = `${method.toUpperCase()} /api/v1${path.replace(/\{\w+\}/g, "x")}`;
      const canStart = parameters.some(({ name }: { name: string }) => name === "Prefer");
      if (!called.has(`${call} undefined`) || (canStart && !called.has(`${call} respond-async`))) {
        missing.push(operationId);
      }
    }
  }
  assert.deepEqual(missing, NOT_FOR_CLIENTS);
});
