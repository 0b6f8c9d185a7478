import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { ApiError, ExactNumber, type Message } from "notifykit-client";

import { answer, forward, listen, live, sandbox, unique, until } from "./support.js";

const EMAIL = { type: "email", to: "ada@example.com", subject: "Hello", text: "Hello." } as const;

describe("sending", { concurrency: true }, () => {
  test("a message goes to the channel that its type names", async () => {
    const messages: Message[] = [
      EMAIL,
      { type: "sms", to: "+447400123456", text: "Hello." },
      { type: "feed", subscriber: "read@notifykit.test", title: "Hello", data: { id: 1 } },
      { type: "webhook", url: "http://127.0.0.1:9/unused", payload: [1] },
    ];

    const receipts = [
      ...(await Promise.all(messages.map((each) => sandbox.send(each)))),
      ...(await sandbox.sendBatch(messages)),
    ];

    const jobs = await Promise.all(receipts.map(({ jobId }) => sandbox.jobs.get(jobId)));
    assert.deepEqual(
      jobs.map(({ type }) => type),
      [...messages, ...messages].map(({ type }) => type),
    );
    await assert.rejects(sandbox.send({ ...EMAIL, type: "batch" as "email" }), /type must be one of email, webhook/);
  });

  test("the caller's own key covers repeats, alone or in a batch, and refuses changed content", async () => {
    const message = { ...EMAIL, idempotencyKey: `Grüße 🚚 ${unique()}` };
    const batched = { ...EMAIL, idempotencyKey: unique() };

    const first = await sandbox.send(message);
    const [inBatch] = await sandbox.sendBatch([batched]);

    assert.equal(first.duplicate, false);
    assert.deepEqual(await sandbox.send(message), { jobId: first.jobId, duplicate: true });
    assert.deepEqual(await sandbox.sendBatch([message]), [{ jobId: first.jobId, duplicate: true }]);
    assert.deepEqual(await sandbox.send(batched), { jobId: inBatch.jobId, duplicate: true });
    await assert.rejects(sandbox.send({ ...message, text: "Other." }), { status: 409, code: "idempotency_conflict" });
    await assert.rejects(sandbox.publish({ type: "a", data: {}, idempotencyKey: "" }), /must not be empty/);
  });

  test("the key may be among the options", async () => {
    const [single, batch] = [{ idempotencyKey: unique() }, { idempotencyKey: unique() }];

    const first = [await sandbox.send(EMAIL, single), ...(await sandbox.sendBatch([EMAIL], batch))];
    const again = [await sandbox.send(EMAIL, single), ...(await sandbox.sendBatch([EMAIL], batch))];

    assert.deepEqual(
      again,
      first.map(({ jobId }) => ({ jobId, duplicate: true })),
    );
    assert.deepEqual(await sandbox.send({ ...single, ...EMAIL }), again[0]);
    assert.deepEqual(await sandbox.sendBatch([{ ...EMAIL, ...single }]), [again[0]]);
  });

  test("an event and a trigger take a key too", async (t) => {
    const [name, { url }] = [unique(), await listen(t, answer(200))];
    await live.endpoints.add({ url, eventTypes: ["order.*"], consumer: name });
    await live.workflows.save(name, { steps: [{ id: "rest", type: "delay", seconds: 60 }] });
    const event = { type: "order.paid", data: { id: 1 }, consumer: name, idempotencyKey: unique() };
    const trigger = { to: [{ id: name }], data: { id: 1 }, idempotencyKey: unique() };

    const [{ jobId }] = await live.publish(event);
    const { triggerId } = await live.trigger(name, trigger);

    assert.deepEqual(await live.publish(event), [{ jobId, duplicate: true }]);
    assert.deepEqual(await live.trigger(name, trigger), { triggerId, duplicate: true });
    const run = await until(async () => (await live.runs.list({ trigger: triggerId }).all())[0]);
    assert.equal((await live.runs.cancel(run.id)).status, "cancelled");
  });

  test("an error has the status, the code and each field's problem", async () => {
    const error = await sandbox.sendBatch([EMAIL, { ...EMAIL, to: "ada" }]).catch((error) => error);

    assert.ok(error instanceof ApiError);
    assert.deepEqual([error.status, error.code], [400, "invalid_request"]);
    assert.match(error.details[0].field, /^notifications\.1\.to/);
  });

  test("numbers keep their digits, there and back", async (t) => {
    const { url, received } = await listen(t, answer(200));
    const numbers = { id: 9007199254740993n, low: -(10n ** 30n), pi: new ExactNumber("3.14159265358979323846") };
    const plain = { sum: 0.1 + 0.2, safe: 2 ** 53 - 1, tiny: 1e-7, text: 'a\\":9007199254740993 \u0000 東京' };
    const payload = { ...numbers, ...plain, price: new ExactNumber("10.50"), at: new Date(0) };

    const { jobId } = await live.send({ type: "webhook", url, payload });

    assert.equal(
      (await until(() => received[0])).body.toString(),
      `{"id":9007199254740993,"low":-1${"0".repeat(30)},"pi":3.14159265358979323846,${JSON.stringify(plain).slice(1, -1)},` +
        '"price":10.50,"at":"1970-01-01T00:00:00.000Z"}',
    );
    const stored = (await live.jobs.get(jobId)).payload?.payload;
    assert.deepEqual(stored, { ...numbers, ...plain, price: 10.5, at: "1970-01-01T00:00:00.000Z" });
  });

  test("a Date is a time, and bytes are an attachment", async (t) => {
    const { client, received } = await listen(t, forward);
    const [sendAt, content] = [
      new Date(Date.now() + 3_600_000),
      Buffer.alloc(20_000, "\xff\x00a", "latin1").subarray(1),
    ];

    const { jobId } = await client.send({ ...EMAIL, sendAt, attachments: [{ filename: "a.bin", content }] });

    assert.equal((await live.jobs.get(jobId)).sendAt, sendAt.toISOString());
    assert.equal(JSON.parse(received[0].body.toString()).attachments[0].content, content.toString("base64"));
  });

  test("what JSON would silently change is refused, and nothing is sent", async (t) => {
    const { client, url, received } = await listen(t, answer(500));

    for (const total of [NaN, Infinity, new Date("soon"), new Map([[1, 2]]), new Set([1]), Promise.resolve(1)]) {
      await assert.rejects(client.send({ type: "webhook", url, payload: { total } }), /^TypeError: total is /);
    }
    await assert.rejects(client.jobs.list({ since: new Date("soon") }).all(), /since is an invalid Date/);
    assert.throws(() => new ExactNumber('1,"admin":true'), TypeError);
    assert.deepEqual(received, []);
  });

  test("a request past a limit gets a 413", async () => {
    for (const megabytes of [6, 19, 21]) {
      const payload = { text: "a".repeat(megabytes * 2 ** 20) };
      const sent = sandbox.send({ type: "webhook", url: "http://127.0.0.1:9/unused", payload }, { retries: 0 });
      await assert.rejects(sent, { status: 413, code: "too_large" });
    }
  });
});
