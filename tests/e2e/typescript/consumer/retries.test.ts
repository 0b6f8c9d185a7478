import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";

import { NotifyKit, Unreachable } from "notifykit-client";

import {
  answer,
  apiKey,
  baseUrl,
  forward,
  hang,
  listen,
  live,
  loseReply,
  type Respond,
  unique,
  until,
} from "./support.js";

async function webhook(t: TestContext) {
  const { url } = await listen(t, answer(200));
  return { type: "webhook", url, payload: {}, campaign: unique() } as const;
}

describe("retries", { concurrency: true }, () => {
  test("a send makes one job, through a lost reply, a 503 and a 429", async (t) => {
    const { client, received } = await listen(t, loseReply, answer(503), answer(429), forward);
    const message = await webhook(t);

    const receipt = await client.send(message);

    const jobs = await live.jobs.list({ campaign: message.campaign }).all();
    assert.deepEqual(
      [receipt],
      jobs.map(({ id }) => ({ jobId: id, duplicate: true })),
    );
    assert.equal(received.length, 4);
    assert.equal(new Set(received.map(({ headers }) => headers["idempotency-key"])).size, 1);
  });

  test("two sends of one message are two jobs", async (t) => {
    const message = await webhook(t);

    assert.notEqual((await live.send(message)).jobId, (await live.send(message)).jobId);
  });

  test("an upload in the background is one operation, though its reply is lost", async (t) => {
    const { client, received } = await listen(t, loseReply, forward);

    const operation = await client.subscribers.startImport({ file: `id,email\n${unique()},kim@example.com\n` });

    assert.equal(received.length, 2);
    assert.equal((await live.operations.wait(operation)).created, 1);
  });

  test("a call that is unsafe to do twice is not repeated if it may have been carried out", async (t) => {
    for (const [respond, name] of [
      [loseReply, "NoReply"],
      [answer(503), "ApiError"],
      [answer(408), "ApiError"],
    ] as const) {
      const { client, received } = await listen(t, respond, forward);

      await assert.rejects(client.keys.create({ name: unique() }), { name });
      assert.equal(received.length, 1);
    }
  });

  test("it is repeated after a 429, no sooner than Retry-After says", async (t) => {
    const { client, received } = await listen(t, answer(429, { "Retry-After": "1" }), forward);

    assert.match((await client.keys.create({ name: unique() })).key, /^nh_/);
    assert.ok(received[1].time - received[0].time >= 1000);
  });

  test("it is repeated if no connection could be made", async (t) => {
    const { url, close } = await listen(t, hang);
    close();
    let tries = 0;
    const counting: typeof fetch = (...given) => (tries++, fetch(...given));
    const client = new NotifyKit({ baseUrl: url, apiKey, retries: 1, fetch: counting });

    await assert.rejects(client.keys.create({ name: "Spare" }), { name: "Unreachable", message: /ECONNREFUSED/ });
    assert.equal(tries, 2);
  });

  test("a lost reply is not forgotten when the later tries cannot connect", async (t) => {
    const proxy = await listen(t, () => proxy.close());

    await assert.rejects(proxy.client.send(await webhook(t), { retries: 1 }), { name: "NoReply" });
  });

  test("a 400 and a long Retry-After are thrown at once, and a 500 when the tries are spent", async (t) => {
    const cases = [
      [400, undefined, 1],
      [429, 61, 1],
      [500, undefined, 3],
    ] as const;
    for (const [status, retryAfter, tries] of cases) {
      const { client, received } = await listen(t, answer(status, retryAfter ? { "Retry-After": retryAfter } : {}));

      await assert.rejects(client.account.usage({ retries: 2 }), { status, retryAfter, code: "unexpected_reply" });
      assert.equal(received.length, tries);
    }
  });

  test("a silent server times out, before its reply or within it", async (t) => {
    const stall: Respond = (_, response) => response.writeHead(200).write("{");
    for (const respond of [hang, stall]) {
      const { client } = await listen(t, respond);

      await assert.rejects(client.account.usage({ timeoutMs: 100, retries: 0 }), {
        name: "NoReply",
        message: /100 ms/,
      });
    }
  });

  test("a download may outlast the timeout while it moves, and one that is cut short is fetched again", async (t) => {
    const cut: Respond = (_, response) => {
      response.writeHead(200, { "Content-Type": "text/csv" }).write("a", () => response.destroy());
    };
    const trickle: Respond = async (_, response) => {
      response.writeHead(200, { "Content-Type": "text/csv" });
      for (let count = 0; count < 25; count++, await setTimeout(100)) {
        response.write("a");
      }
      response.end();
    };
    const { client } = await listen(t, cut, trickle);

    assert.equal((await client.suppressions.exportCsv({ timeoutMs: 2000 })).length, 25);
  });

  test("a signal ends a call in flight or between tries, with its own reason", async (t) => {
    for (const respond of [hang, answer(429, { "Retry-After": "60" })]) {
      const { client, received } = await listen(t, respond);
      const [controller, reason] = [new AbortController(), new Error("No longer wanted")];

      const outcome = client.account.usage({ signal: controller.signal }).catch((error) => error);
      await until(() => received.length);
      controller.abort(reason);

      assert.equal(await outcome, reason);
      await assert.rejects(client.account.usage({ signal: controller.signal }), reason);
      assert.equal(received.length, 1);
    }
  });
});

describe("the key", { concurrency: true }, () => {
  test("follows no redirect", async (t) => {
    const elsewhere = await listen(t, answer(200));
    const { client } = await listen(t, answer(307, { Location: elsewhere.url }));

    await assert.rejects(client.account.usage(), { status: 307, message: /redirect, which is not followed/ });
    assert.deepEqual(elsewhere.received, []);
  });

  test("is in no error, and not in a logged client", async (t) => {
    const details = [{ field: "key", message: apiKey }];
    const quoting = JSON.stringify({ success: false, code: "unauthorized", error: `Not ${apiKey}`, details });
    const garble: Respond = (_, response) => response.socket?.end(`Not HTTP ${apiKey}`);
    const { client } = await listen(t, answer(401, {}, quoting), answer(502, {}, apiKey), garble);

    const errors = [];
    for (let count = 0; count < 3; count++) {
      errors.push(await client.account.usage({ retries: 0 }).catch((error) => error));
    }

    assert.deepEqual(
      errors.map((error) => error.status ?? error instanceof Unreachable),
      [401, 502, true],
    );
    assert.ok(!inspect([errors, client], { depth: null, showHidden: true }).includes(apiKey));
  });

  test("is checked at once, as the URL is", async () => {
    assert.throws(() => new NotifyKit({ baseUrl, apiKey: undefined }), /apiKey is missing/);
    assert.throws(
      () => new NotifyKit({ baseUrl, apiKey: `${apiKey}\nx` }),
      /^TypeError: apiKey is malformed[^\n]*digits$/,
    );
    for (const bad of ["localhost:8000", "", "http://kim:secret@127.0.0.1", `${baseUrl}?a=1`]) {
      assert.throws(() => new NotifyKit({ baseUrl: bad, apiKey }), /baseUrl must be like/);
    }
    for (const written of [`${baseUrl}/`, `${baseUrl}/api/v1`, ` ${baseUrl}/api/v1/\n`]) {
      assert.equal(
        (await new NotifyKit({ baseUrl: written, apiKey: `${apiKey}\n` }).account.usage()).plan,
        "unlimited",
      );
    }
  });
});
