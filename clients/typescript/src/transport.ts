/** Makes HTTP calls, and retries those that are safe to repeat. No redirect is followed. */

import { type Bytes, concatenate } from "./bytes.js";
import { ApiError, type Failure, NoReply, Unreachable } from "./errors.js";
import { fromJson } from "./json.js";
import type { ApiRequest } from "./requests.js";
import type { CallOptions, ClientOptions, Limits } from "./types.js";

const DEFAULT_LIMITS = { timeoutMs: 30_000, retries: 4 };
const MAX_TIMER_MS = 2 ** 31 - 1; // A longer timer fires at once.
const MAX_RETRY_AFTER = 60; // The rate limit's window. A longer Retry-After is the caller's to wait out.
// The codes with which Node's fetch fails before it has sent anything. Browsers give no code.
const NOT_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$|CERT|^UNABLE_TO_VERIFY/;

export interface Answer<Data> {
  data: Data;
  replayed: boolean;
}

interface Opened {
  response: Response;
  chunks: AsyncGenerator<Uint8Array>;
}

type Envelope = ({ success: true; data: unknown } | ({ success: false } & Failure)) | null;

export class Transport {
  readonly #root: URL;
  readonly #secret: string; // Private, so that logging a client does not show it.
  readonly #limits: typeof DEFAULT_LIMITS;
  readonly #fetch: ClientOptions["fetch"];

  /** `secret` is an API key or a subscriber's token. */
  constructor(options: ClientOptions, secret: string) {
    this.#root = rootOf(options.baseUrl);
    this.#secret = secret;
    this.#limits = limitsOf(options, DEFAULT_LIMITS);
    this.#fetch = options.fetch;
  }

  /** Makes a call, and returns the `data` of its reply, or the bytes of a CSV file. */
  call<Data>(request: ApiRequest, options: CallOptions = {}): Promise<Answer<Data>> {
    return this.#retrying(request, options, async () => {
      const { response, chunks } = await this.#open(request, options);
      const content = await readAll(chunks);
      const data = isOk(response, "text/csv") ? content : this.#dataIn(response, content);
      return { data: data as Data, replayed: response.headers.get("Idempotent-Replayed") === "true" };
    });
  }

  /** Opens a stream of server-sent events, and returns its bytes as they come. */
  stream(request: ApiRequest, options: CallOptions = {}): Promise<AsyncGenerator<Uint8Array>> {
    return this.#retrying(request, options, async () => {
      const { response, chunks } = await this.#open(request, options);
      if (!isOk(response, "text/event-stream")) {
        this.#dataIn(response, await readAll(chunks)); // Throws the error that it holds.
        throw this.#unexpected(response);
      }
      return chunks;
    });
  }

  async #retrying<Result>(request: ApiRequest, options: CallOptions, tryOnce: () => Promise<Result>): Promise<Result> {
    const { retries } = limitsOf(options, this.#limits);
    const repeatable = ["GET", "PUT"].includes(request.method) || "Idempotency-Key" in request.headers;
    let unanswered: NoReply | undefined;
    for (let failures = 0; ; failures++) {
      try {
        return await tryOnce();
      } catch (error) {
        const retryAfter = (error instanceof ApiError && error.retryAfter) || 0;
        unanswered = error instanceof NoReply ? error : unanswered;
        if (failures >= retries || retryAfter > MAX_RETRY_AFTER || !mayRetry(error, repeatable)) {
          // A plain `Unreachable` says that nothing was sent, which is not so if an earlier try went unanswered.
          throw error instanceof Unreachable ? (unanswered ?? error) : error;
        }
        await sleep(retryAfter * 1000 + backoffMs(failures), options.signal);
      }
    }
  }

  /** Sends a request. The timeout is for the reply's start and for each piece of it, so a long download can finish. */
  async #open({ method, target, headers, body }: ApiRequest, options: CallOptions): Promise<Opened> {
    const { timeoutMs } = limitsOf(options, this.#limits);
    const own = new AbortController();
    const signal = options.signal ? AbortSignal.any([options.signal, own.signal]) : own.signal;

    const inTime = async <Result>(step: () => Promise<Result>): Promise<Result> => {
      const timer = setTimeout(() => own.abort(), timeoutMs);
      try {
        return await step();
      } catch (error) {
        options.signal?.throwIfAborted();
        throw own.signal.aborted
          ? new NoReply(`No reply from ${this.#root.host} within ${timeoutMs} ms`)
          : this.#connectionError(error);
      } finally {
        clearTimeout(timer);
      }
    };

    const send = this.#fetch ?? fetch;
    const authorized = { ...headers, Authorization: `Bearer ${this.#secret}` };
    const init: RequestInit = { method, headers: authorized, body, signal, redirect: "manual" };
    const response = await inTime(() => send(this.#root.href + target, init));

    async function* chunks(): AsyncGenerator<Uint8Array> {
      const reader = response.body?.getReader();
      try {
        while (reader) {
          const { done, value } = await inTime(() => reader.read());
          if (done) {
            return;
          }
          yield value;
        }
      } finally {
        await reader?.cancel().catch(() => {}); // It rejects with an error that has been thrown already.
      }
    }
    return { response, chunks: chunks() };
  }

  /** Returns our error for one of `fetch`. That is not kept as its `cause`, because it can quote the request. */
  #connectionError(error: unknown): Unreachable {
    const cause = ((error as Error | undefined)?.cause ?? error ?? {}) as Record<string, unknown>;
    const why = this.#masked(String(typeof cause.code === "string" ? cause.code : cause.message));
    return NOT_CONNECTED.test(String(cause.code)) || cause.syscall === "connect"
      ? new Unreachable(`Cannot connect to ${this.#root.host}: ${why}`)
      : new NoReply(`No reply from ${this.#root.host}: ${why}`);
  }

  /** Returns the `data` of a success, or throws an `ApiError`. */
  #dataIn(response: Response, content: Bytes): unknown {
    const text = new TextDecoder().decode(content);
    let envelope: Envelope;
    try {
      envelope = fromJson(response.ok ? text : this.#masked(text)) as Envelope;
    } catch {
      throw this.#unexpected(response);
    }
    if (response.ok && envelope?.success === true && "data" in envelope) {
      return envelope.data;
    }
    if (!response.ok && envelope?.success === false && envelope.code && envelope.error) {
      throw new ApiError({ ...envelope, status: response.status, retryAfter: retryAfterOf(response) });
    }
    throw this.#unexpected(response);
  }

  #unexpected(response: Response): ApiError {
    const { status, type } = response;
    const redirects = type === "opaqueredirect" || (status >= 300 && status < 400);
    const what = redirects ? "a redirect, which is not followed" : "not NotifyKit's";
    const error = `The reply from ${this.#root.host} is ${what}. Check baseUrl and any proxy`;
    return new ApiError({ status, code: "unexpected_reply", error, retryAfter: retryAfterOf(response) });
  }

  #masked(text: string): string {
    return text.replaceAll(this.#secret, "[secret]");
  }
}

function rootOf(baseUrl: string): URL {
  const url = URL.canParse(baseUrl) ? new URL(baseUrl) : undefined;
  if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password || url.search) {
    throw new TypeError("baseUrl must be like https://notify.example.com, with no login or query");
  }
  return new URL(`${url.origin}${url.pathname.replace(/(\/api\/v1)?\/*$/, "")}/api/v1`);
}

function limitsOf(given: Limits, defaults: typeof DEFAULT_LIMITS): typeof DEFAULT_LIMITS {
  const { timeoutMs = defaults.timeoutMs, retries = defaults.retries } = given;
  if (!(timeoutMs > 0)) {
    throw new TypeError("timeoutMs must be a number above 0");
  }
  if (!(retries >= 0)) {
    throw new TypeError("retries must be a number, 0 or more");
  }
  return { timeoutMs: Math.min(timeoutMs, MAX_TIMER_MS), retries };
}

function isOk(response: Response, mediaType: string): boolean {
  return response.status === 200 && response.headers.get("Content-Type")?.split(";")[0] === mediaType;
}

async function readAll(chunks: AsyncIterable<Uint8Array>): Promise<Bytes> {
  const parts = [];
  for await (const chunk of chunks) {
    parts.push(chunk);
  }
  return concatenate(parts);
}

function retryAfterOf(response: Response): number | undefined {
  const seconds = response.headers.get("Retry-After") ?? "";
  return /^\d+$/.test(seconds) ? Number(seconds) : undefined;
}

function mayRetry(error: unknown, repeatable: boolean): boolean {
  if (error instanceof ApiError) {
    return error.status === 429 || (repeatable && (error.status === 408 || error.status >= 500));
  }
  return error instanceof NoReply ? repeatable : error instanceof Unreachable;
}

/** Returns a wait of up to 0.5, 1, 2 and at last 16 seconds, with jitter so that callers do not retry together. */
export function backoffMs(failures: number): number {
  return 500 * 2 ** Math.min(failures, 5) * (0.5 + Math.random() / 2);
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  const follower = signal && AbortSignal.any([signal]); // Node warns of a signal that has many listeners of its own.
  await new Promise<void>((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      follower?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    follower?.addEventListener("abort", wake);
  });
  signal?.throwIfAborted();
}
