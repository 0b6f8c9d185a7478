/** The client for a subscriber's own browser or app, which has their token and never an API key. */

import { BaseClient } from "./base.js";
import { NoReply } from "./errors.js";
import { ROUTES } from "./generated/calls.js";
import { buildRequest } from "./requests.js";
import { backoffMs, sleep } from "./transport.js";
import type { CallOptions, ClientOptions } from "./types.js";

const TOKEN = /^[!-~]+$/;
const RECONNECT_BACKOFF = 3; // Two to four seconds.

export interface SubscriberClientOptions extends ClientOptions {
  /** From `subscribers.token`, on your server. */
  token: string;
}

export interface FeedState {
  unread: number;
  /** It rises with every change, so reload the list when it differs. */
  version: number;
}

export class SubscriberClient extends BaseClient {
  constructor(options: SubscriberClientOptions) {
    const token = options.token?.trim() ?? "";
    if (!TOKEN.test(token)) {
      throw new TypeError("token must be the one that subscribers.token returned");
    }
    super(options, token);
  }

  readonly preferences = this.method("getMyPreferences");
  readonly changePreferences = this.method("changeMyPreferences");
  readonly feed = this.method("listMyFeed");
  readonly markRead = this.method("markItemAsRead");
  readonly markUnread = this.method("markItemAsUnread");
  readonly markAllRead = this.method("markMyFeedAsRead");
  readonly archive = this.method("archiveItem");
  readonly unarchive = this.method("unarchiveItem");
  readonly addDevice = this.method("addMyDevice");
  readonly removeDevice = this.method("removeMyDevice");
  readonly pushKey = this.method("getMyPushKey");

  /** Yields the feed's state at once and after each change. It reconnects, and throws when the token expires. */
  async *follow(options: CallOptions = {}): AsyncGenerator<FeedState, void, undefined> {
    const request = buildRequest(ROUTES.followMyFeed, []);
    let retries = options.retries;
    for (;;) {
      const chunks = await this.transport.stream(request, { ...options, retries });
      retries = options.retries ?? Infinity; // It has worked once, so an outage is waited out.
      try {
        for await (const line of linesOf(chunks)) {
          if (line.startsWith("data:")) {
            yield JSON.parse(line.slice("data:".length)) as FeedState;
          }
        }
      } catch (error) {
        if (!(error instanceof NoReply)) {
          throw error;
        }
      }
      await sleep(backoffMs(RECONNECT_BACKOFF), options.signal);
    }
  }
}

async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const chunk of chunks) {
    const lines = (unfinished + decoder.decode(chunk, { stream: true })).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}
