/** What the client's types take and refuse. It is only compiled, and an unused `@ts-expect-error` fails that. */

import type { Input, Message, NotifyKit, Output } from "notifykit-client";

export type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

interface Order {
  id: number;
}

export async function accepted(client: NotifyKit, order: Order, url: string) {
  await client.send({ type: "webhook", url, payload: order, sendAt: new Date() });
  await client.publish({ type: "order.paid", data: [order] });
  await client.trigger("paid", { to: ["a", { id: "b", data: order }, { list: "c" }], actor: order, data: order });
  await client.sendBatch([{ type: "email", to: ["ada@example.com"], template: "paid", variables: order }] as const);
  await client.campaigns.upload("sale", { file: new Uint8Array(), template: "sale", metadata: { season: "spring" } });
  await client.account.changeSettings({ logo: new Uint8Array(), onlyDeliverTo: null });
  await client.providers.change("telnyx", { marketing: false });

  const message: Message = { type: "email", to: "ada@example.com" };
  message.subject = "Built step by step";

  // What a reply holds can be sent back.
  const workflow: Input<"WorkflowRequest"> = { steps: (await client.workflows.get("paid")).steps };
  await client.workflows.save("copy", workflow);
  await client.subscribers.changePreferences("b", await client.subscribers.preferences("a"));
  const { tenant, applied, ...items } = await client.configuration.get();
  await client.configuration.apply(items);
  await client.topics.save("copy", { default: (await client.topics.get("offers")).default });
}

export async function returned(client: NotifyKit) {
  const job = await client.jobs.get("id");
  const jobs = await client.jobs.list().all();
  const report = await client.campaigns.upload("sale", { file: "", template: "sale" });
  const result = await client.operations.wait(await client.jobs.startRetryFailed({ since: new Date() }));
  const file = await client.suppressions.exportCsv();

  true satisfies Same<typeof job, Output<"JobDetail">>;
  true satisfies Same<typeof job.createdAt, string>;
  true satisfies Same<typeof jobs, Output<"JobSummary">[]>;
  true satisfies Same<typeof report, Output<"UploadReport">>;
  true satisfies Same<typeof result, { count: number }>;
  true satisfies Same<typeof file, Uint8Array<ArrayBuffer>>;
  for await (const each of client.runs.list()) {
    true satisfies Same<typeof each, Output<"Run">>;
  }
}

export async function refused(client: NotifyKit, url: string) {
  // @ts-expect-error: No such channel.
  await client.send({ type: "fax" });
  // @ts-expect-error: Another channel's field.
  await client.send({ type: "sms", to: "+447400123456", subject: "Hello" });
  // @ts-expect-error: No URL.
  await client.send({ type: "webhook", payload: {} });
  // @ts-expect-error: A payload is an object or an array.
  await client.send({ type: "webhook", url, payload: "text" });
  // @ts-expect-error: Metadata is text.
  await client.send({ type: "webhook", url, metadata: { id: 7 } });
  // @ts-expect-error: No such status.
  client.jobs.list({ status: "done" });
  // @ts-expect-error: The id is missing.
  await client.jobs.get();
  // @ts-expect-error: The fields are missing.
  await client.endpoints.add();
  // @ts-expect-error: One string is not a list of ids.
  await client.lists.addMembers("readers", "user-42");
  // @ts-expect-error: A delay has no template.
  await client.workflows.save("paid", { steps: [{ id: "rest", type: "delay", template: "paid" }] });
}
