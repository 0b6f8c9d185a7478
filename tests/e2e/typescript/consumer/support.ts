/** The real server's clients, and loopback servers that stand before it or receive its webhooks. */

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";

import { NotifyKit } from "notifykit-client";

export const baseUrl = process.env.BASE_URL!;
export const apiKey = process.env.KEY!;
export const live = new NotifyKit({ baseUrl, apiKey });
export const sandbox = new NotifyKit({ baseUrl, apiKey: process.env.TEST_KEY });
export const unique = () => randomUUID();

export interface Received {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer<ArrayBuffer>;
  time: number;
}

export type Respond = (request: Received, response: ServerResponse) => unknown;

/** Starts a server that answers each request with the next of `script`, and then repeats the last. */
export async function listen(t: TestContext, ...script: Respond[]) {
  const received: Received[] = [];
  const server = createServer(async (request, response) => {
    const { method = "", url = "", headers } = request;
    const each = { method, url, headers, body: Buffer.from(await buffer(request)), time: performance.now() };
    await script[Math.min(received.push(each), script.length) - 1](each, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => server.close().closeAllConnections();
  t.after(close);
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, received, close, client: new NotifyKit({ baseUrl: url, apiKey }) };
}

function askServer({ method, url, headers, body }: Received): Promise<Response> {
  const { host, connection, ...passed } = headers as Record<string, string>;
  return fetch(baseUrl + url, { method, headers: passed, body: body.length ? body : null });
}

export const forward: Respond = async (request, response) => {
  const reply = await askServer(request);
  response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(Buffer.from(await reply.arrayBuffer()));
};

/** The server carries the request out, and the caller hears nothing. */
export const loseReply: Respond = async (request, response) => {
  await (await askServer(request)).arrayBuffer();
  response.destroy();
};

export const hang: Respond = () => {};

export function answer(status: number, headers = {}, body = ""): Respond {
  return (_, response) => response.writeHead(status, headers).end(body);
}

export async function until<Value>(find: () => Value | Promise<Value>): Promise<NonNullable<Value>> {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await setTimeout(30)) {
    const found = await find();
    if (found) {
      return found;
    }
  }
  throw new Error(`Still waiting for ${find}`);
}
