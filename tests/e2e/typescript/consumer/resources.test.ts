import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { SubscriberClient } from "notifykit-client";

import { answer, baseUrl, forward, listen, live, type Respond, sandbox, unique } from "./support.js";

describe("lists", { concurrency: true }, () => {
  test("any number are saved, and a loop follows the cursor through them all", async (t) => {
    const { client, received } = await listen(t, forward);
    const key = unique();
    const ids = Array.from({ length: 1001 }, (_, index) => `${key}-${index}`);
    await live.lists.save(key);

    assert.deepEqual(await live.subscribers.saveMany(ids.map((id) => ({ id }))), { created: 1001, updated: 0 });
    assert.deepEqual(await live.lists.addMembers(key, new Set(ids)), { added: 1001 });
    const members = await client.lists.members(key).all();

    assert.deepEqual(members.map(({ id }) => id).sort(), ids.toSorted());
    assert.equal(received.length, 11);
    assert.deepEqual(await live.lists.removeMembers(key, ids), { removed: 1001 });
  });

  test("numbered pages keep the filter, and a loop that deletes from them misses nothing", async (t) => {
    const { url } = await listen(t, answer(200));
    const consumer = unique();
    for (const each of [consumer, consumer, consumer, unique()]) {
      await live.endpoints.add({ url, eventTypes: ["*"], consumer: each });
    }

    assert.equal((await live.endpoints.list({ consumer, limit: 2 }).all()).length, 3);
    const { data, pagination } = await live.endpoints.list({ consumer, limit: 2, page: 2 }).page();
    assert.deepEqual([data.length, pagination.total], [1, 3]);

    for await (const { id } of live.endpoints.list({ consumer, limit: 2 })) {
      await live.endpoints.remove(id);
    }
    assert.deepEqual(await live.endpoints.list({ consumer }).all(), []);
  });

  test("pages with a cursor are fetched only as they are needed", async (t) => {
    const { client, received } = await listen(t, forward);
    const q = unique();
    await Promise.all(["a", "b", "c"].map((name) => live.suppressions.add({ email: `${name}${q}@example.com` })));

    const fetched = [];
    for await (const { address } of client.suppressions.list({ q, limit: 2 })) {
      fetched.push(received.length);
      await live.suppressions.remove(address!);
    }

    assert.deepEqual(fetched, [1, 1, 2]);
  });

  test("a configuration is read whole, and can be sent back", async (t) => {
    const { client, received } = await listen(t, forward);
    const definition = { subject: "Long", text: "word ".repeat(49_000) };
    const long = Array.from({ length: 10 }, (_, index) => ({ name: `long-${index}`, definition }));
    const topics = [{ name: "offers", definition: { name: "Offers" } }];
    await live.configuration.apply({ templates: long, topics });

    const whole = await client.configuration.get();

    assert.equal(received.length, 2);
    assert.equal(whole.templates.filter(({ name }) => name.startsWith("long-")).length, 10);
    assert.deepEqual(
      (await live.configuration.apply({ topics: whole.topics })).topics.map(({ action }) => action),
      ["keep"],
    );
  });

  test("jobs are filtered by metadata and by time", async () => {
    const [order_id, hour] = [`a&b=c+d ${unique()}`, 3_600_000];
    const email = { type: "email", to: "ada@example.com", subject: "Hi", text: "Hi." } as const;
    const [{ jobId }] = await sandbox.sendBatch([{ ...email, metadata: { order_id } }, email]);

    const since = (offset: number) =>
      sandbox.jobs.list({ metadata: { order_id }, since: new Date(Date.now() + offset) });

    assert.deepEqual(
      (await since(-hour).all()).map(({ id }) => id),
      [jobId],
    );
    assert.deepEqual(await since(hour).all(), []);
  });
});

describe("paths", { concurrency: true }, () => {
  test("an id stays text", async () => {
    for (const id of ["a?b=c#d", "50% off", "%2e%2e", "...", "a\\b", "Zoë 東京", "{name}", "$&"]) {
      await live.subscribers.save(id, { name: "Ada" });
      assert.equal((await live.subscribers.get(id)).id, id);
    }
    await live.eventTypes.save("shop/order.paid", { example: { id: 1 } });
    assert.equal((await live.eventTypes.delete("shop/order.paid")).type, "shop/order.paid");
    await assert.rejects(live.subscribers.get("a/b"), { status: 404 });
    await assert.rejects(live.subscribers.get("../keys"), { status: 404 });
  });

  test("one that would lead to another call is refused", async (t) => {
    const { client, received } = await listen(t, answer(500));

    for (const id of ["", ".", "..", "export", "user-42/preferences", undefined as never]) {
      await assert.rejects(client.subscribers.get(id), TypeError);
    }
    await assert.rejects(client.domains.remove("shop.example/dkim"), /would call \/domains\/\{domain\}\/dkim/);
    assert.deepEqual(received, []);
  });
});

describe("files", { concurrency: true }, () => {
  test("a file is read from bytes, a Blob or text, and exported as bytes", async () => {
    const list = unique();
    const csv = (id: string) => `id,email,name\r\n${list}-${id},${id}@example.com,Zoë\r\n`;

    await live.subscribers.importCsv({ file: csv("text"), list, createList: true });
    await live.subscribers.importCsv({ file: new Blob([csv("blob")]), list });
    await live.subscribers.importCsv({ file: Buffer.from(csv("bytes"), "latin1"), list, encoding: "windows-1252" });

    const exported = await live.subscribers.exportCsv({ list });
    assert.equal(new TextDecoder().decode(exported).match(/Zoë/g)?.length, 3);
    const again = await live.subscribers.importCsv({ file: exported, dryRun: true });
    assert.deepEqual([again.created, again.updated], [0, 3]);
  });

  test("a campaign goes to a file or to a list, with its options", async () => {
    const [name, sendAt] = [unique(), new Date(Date.now() + 3_600_000)];
    const fields = { template: name, sendAt, metadata: { season: 'spring "27"' } };
    await live.templates.save(name, { subject: "Sale", text: "Hello." });
    await live.subscribers.importCsv({ file: `id,email\n${name},lin@example.com\n`, list: name, createList: true });

    const dry = await live.campaigns.upload(name, { ...fields, file: "email\nkim@example.com\n", dryRun: true });
    const real = await live.campaigns.upload(name, { ...fields, file: "email\nkim@example.com\n", dryRun: false });
    const listed = await live.operations.wait(await live.campaigns.startSendToList(name, { ...fields, list: name }));

    assert.deepEqual([dry.valid, dry.queued, real.queued, listed.queued], [1, 0, 1, 1]);
    const jobs = await live.jobs.list({ campaign: name, metadata: fields.metadata }).all();
    assert.deepEqual(
      jobs.map((job) => job.sendAt),
      [sendAt.toISOString(), sendAt.toISOString()],
    );
    assert.equal((await live.operations.wait(await live.campaigns.startCancel(name))).count, 2);
  });

  test("a suppression list goes in and out", async () => {
    const address = `a/${unique()}@example.com`;

    assert.equal((await live.suppressions.importCsv({ file: `email\n${address}\n`, reason: "complaint" })).added, 1);

    assert.ok(new TextDecoder().decode(await live.suppressions.exportCsv()).includes(`${address},complaint`));
    assert.equal((await live.suppressions.remove(address)).deleted, true);
  });

  test("wait throws an operation's own error, and gives up on one that goes on", async (t) => {
    const operation = await live.subscribers.startImport({ file: "id,email\na,kim@example.com\nb,kim\n" });
    const pending = JSON.stringify({ success: true, data: operation });
    const { client } = await listen(t, answer(200, {}, pending));

    await assert.rejects(live.operations.wait(operation), { name: "ApiError", status: 400, code: "invalid_rows" });
    await assert.rejects(client.operations.wait(operation.id, { waitMs: 50 }), { name: "StillRunning" });
  });
});

describe("a subscriber's client", { concurrency: true }, () => {
  test("follows their feed, and marks it", async () => {
    const { id } = await live.subscribers.save(unique());
    const me = new SubscriberClient({ baseUrl, token: (await live.subscribers.token(id)).token });
    const states = me.follow();

    assert.equal((await states.next()).value?.unread, 0);
    await live.send({ type: "feed", subscriber: id, title: "Hello" });
    assert.equal((await states.next()).value?.unread, 1);
    await states.return();

    assert.equal(await live.subscribers.unread(id), 1);
    const [item] = await me.feed().all();
    assert.deepEqual(await me.markRead(item.id), { unread: 0 });
  });

  test("reconnects when the stream breaks, until the token is refused", async (t) => {
    const breaking: Respond = (_, response) => {
      response.writeHead(200, { "Content-Type": "text/event-stream" }).write(': beat\n\ndata: {"unread":2,');
      response.write('"version":1}\n\ndata: {"unr', () => setTimeout(() => response.destroy(), 500));
    };
    const { url } = await listen(t, breaking, forward);
    const states = new SubscriberClient({ baseUrl: url, token: "forged" }).follow();

    assert.deepEqual((await states.next()).value, { unread: 2, version: 1 });
    await assert.rejects(states.next(), { status: 401 });
  });
});
