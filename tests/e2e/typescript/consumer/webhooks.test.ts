import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";

import { InvalidSignature, verifyWebhook } from "notifykit-client";

import { answer, listen, live, type Received, unique, until } from "./support.js";

const SECRET = process.env.SIGNING_SECRET!;
const OTHER_SECRET = `whsec_${Buffer.alloc(32, 7).toString("base64")}`;
const PAYLOAD = { id: 9007199254740993n, text: "Grüße 🚚" };

/** Returns a webhook that the server has signed. */
async function delivered(t: TestContext, fields: { method?: "GET"; payload?: object } = { payload: PAYLOAD }) {
  const { url, received } = await listen(t, answer(200));
  await live.send({ type: "webhook", url, ...fields });
  return until(() => received[0]);
}

/** Returns its headers twice, each time with only one of the signatures. */
function eachScheme({ headers }: Received) {
  return ["x-webhook-signature", "webhook-signature"].map((other) => ({ ...headers, [other]: undefined }));
}

describe("verifying", () => {
  test("either signature passes, with the body and the headers in any usual form", async (t) => {
    const request = await delivered(t);
    const { body } = request;
    const entries = Object.entries(request.headers as Record<string, string>);
    const shouted = Object.fromEntries(entries.map(([name, value]) => [name.toUpperCase(), [value]]));

    for (const headers of [...eachScheme(request), new Headers(entries), shouted]) {
      for (const raw of [body, body.toString(), new Uint8Array(body).buffer]) {
        assert.deepEqual(await verifyWebhook(raw, headers, SECRET), PAYLOAD);
      }
    }
  });

  test("an empty body passes", async (t) => {
    const { body, headers } = await delivered(t, { method: "GET" });

    assert.equal(await verifyWebhook(body, headers, SECRET), undefined);
  });

  test("a changed, unsigned or wrongly signed request fails", async (t) => {
    const request = await delivered(t);
    const { body, headers } = request;
    const signature = String(headers["webhook-signature"]);

    for (const each of eachScheme(request)) {
      await assert.rejects(verifyWebhook(`${body} `, each, SECRET), InvalidSignature);
      await assert.rejects(verifyWebhook(body, each, OTHER_SECRET), InvalidSignature);
    }
    const signatures = ["", "v1,", signature.slice(0, -1), `${signature}A`].map((each) => ({
      "webhook-signature": each,
    }));
    for (const change of [{ "webhook-id": unique() }, { "webhook-timestamp": "1" }, ...signatures]) {
      await assert.rejects(verifyWebhook(body, { ...headers, ...change }, SECRET), InvalidSignature);
    }
    await assert.rejects(verifyWebhook(body, {}, SECRET), /no signature header/);
  });

  test("it allows five minutes either way, or what it is told", async (t) => {
    const request = await delivered(t);
    const signedAt = Number(request.headers["webhook-timestamp"]);
    const now = t.mock.method(Date, "now");

    for (const headers of eachScheme(request)) {
      const passes = (late: number, toleranceSeconds?: number) => {
        now.mock.mockImplementation(() => (signedAt + late) * 1000);
        return verifyWebhook(request.body, headers, SECRET, { toleranceSeconds }).then(Boolean, () => false);
      };
      const results = [];
      for (const [late, tolerance] of [[300], [-300], [301], [-301], [301, 600], [0, NaN]]) {
        results.push(await passes(late, tolerance));
      }
      assert.deepEqual(results, [true, true, false, false, true, false]);
    }
  });

  test("during a rotation, the old secret passes, and the new, and a list with either", async (t) => {
    const { url, received } = await listen(t, answer(200));
    const old = `whsec_${"0f".repeat(32)}`;
    const { id } = await live.endpoints.add({ url, eventTypes: ["*"], consumer: unique(), secret: old });
    const { secret } = await live.endpoints.rotateSecret(id);
    await live.endpoints.sendTest(id);
    const request = await until(() => received[0]);

    for (const headers of eachScheme(request)) {
      for (const secrets of [old, `${secret}\n`, [OTHER_SECRET, secret]]) {
        assert.equal((await verifyWebhook<{ type: string }>(request.body, headers, secrets)).type, "endpoint.test");
      }
    }
  });

  test("a missing secret or a parsed body is the caller's mistake, and not a forgery", async () => {
    for (const secret of ["", "whsec_", [], undefined as never]) {
      await assert.rejects(verifyWebhook("{}", {}, secret), /^TypeError: A signing secret/);
    }
    await assert.rejects(verifyWebhook({} as never, {}, SECRET), /^TypeError: .* not parsed JSON/);
  });
});
