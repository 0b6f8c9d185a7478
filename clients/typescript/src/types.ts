/** Names for the generated types, and the few types that the OpenAPI document does not hold. */

import type * as replies from "./generated/replies.js";
import type * as requests from "./generated/requests.js";

type Id = keyof replies.operations;
type Writable<Fields> = { -readonly [Name in keyof Fields]: Fields[Name] };
type BodyOf<Call extends Id, MediaType extends string> =
  NonNullable<requests.operations[Call]["requestBody"]> extends { content: Record<MediaType, infer Fields> }
    ? Writable<Fields>
    : never;
type DataOf<Response> = Response extends { content: { "application/json": { data: infer Data } } }
  ? Data
  : Response extends { content: { "text/csv": unknown } }
    ? Uint8Array<ArrayBuffer>
    : never;
type Responses<Call extends Id> = replies.operations[Call]["responses"];

export type JsonBody<Call extends Id> = BodyOf<Call, "application/json">;
export type FormBody<Call extends Id> = BodyOf<Call, "multipart/form-data">;
export type Query<Call extends Id> = Writable<NonNullable<requests.operations[Call]["parameters"]["query"]>>;
export type Reply<Call extends Id, Status = 200 | 201 | 202> = DataOf<Responses<Call>[Status & keyof Responses<Call>]>;

/** A schema of the API reference as you send it, such as `Input<"WorkflowRequest">`. */
export type Input<Name extends keyof requests.components["schemas"]> = Writable<requests.components["schemas"][Name]>;
/** A schema of the API reference as you get it, such as `Output<"JobDetail">`. */
export type Output<Name extends keyof replies.components["schemas"]> = replies.components["schemas"][Name];

/** A message on any channel. Its `type` says which. */
export type Message = Input<"Notification">;

/** Work in the background. Once it has completed, `result` is what the call would have returned. */
export type Operation<Result = Record<string, unknown>> = Omit<Output<"Operation">, "result"> & {
  result: Result | null;
};

export interface Receipt extends Pick<Output<"Receipt">, "jobId"> {
  /** NotifyKit had the message already, from an earlier call or an earlier try of this one. */
  duplicate: boolean;
}

export interface TriggerReceipt extends Output<"TriggerReceipt"> {
  /** NotifyKit had the trigger already. */
  duplicate: boolean;
}

export interface Idempotent {
  /** Makes your own repeats safe for 14 days. The client's retries are safe without it. */
  idempotencyKey?: string | null | undefined;
}

export interface Limits {
  /** How long a try waits for a silent server. The default is 30,000. */
  timeoutMs?: number | undefined;
  /** How many more tries a call gets, where a repeat is safe. The default is 4. */
  retries?: number | undefined;
}

export interface CallOptions extends Limits {
  /** Ends the call, and any wait between its tries. The call then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface ClientOptions extends Limits {
  /** Where NotifyKit is, such as `https://notify.example.com`. */
  baseUrl: string;
  /** Replaces the global `fetch`, to go through a proxy or to trace calls. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

export interface Route {
  method: string;
  path: string;
  /** Where the argument after the path's parameters goes, if there is one. */
  input?: "json" | "form" | "query";
  paged: boolean;
}
