/** The client for a server that has an API key: the calls that send, and a group for each other resource. */

import { BaseClient } from "./base.js";
import { ApiError, StillRunning } from "./errors.js";
import { type Calls, ROUTES, SENDS } from "./generated/calls.js";
import { buildRequest, withIdempotencyKey } from "./requests.js";
import { type Answer, sleep } from "./transport.js";
import type {
  CallOptions,
  ClientOptions,
  Idempotent,
  Input,
  JsonBody,
  Message,
  Operation,
  Output,
  Receipt,
  TriggerReceipt,
} from "./types.js";

const KEY = /^nh_(test_)?[0-9a-f]{64}$/;
const MAX_BATCH = 1000;
const MAX_POLL_MS = 1000;

export interface NotifyKitOptions extends ClientOptions {
  /** It may be an environment variable as it is. If that is not set, the constructor throws. */
  apiKey: string | undefined;
}

export interface SendOptions extends CallOptions, Idempotent {}

export interface WaitOptions extends CallOptions {
  /** How long to wait before throwing `StillRunning`. The default is ten minutes. */
  waitMs?: number | undefined;
}

type Many<Item> = (Iterable<Item> | AsyncIterable<Item>) & object; // A string is iterable too.

export class NotifyKit extends BaseClient {
  constructor(options: NotifyKitOptions) {
    const key = options.apiKey?.trim() ?? "";
    if (!KEY.test(key)) {
      throw new TypeError(`apiKey is ${key ? "malformed" : "missing"}: it is nh_ or nh_test_, then 64 hex digits`);
    }
    super(options, key);
  }

  /** Sends one message, on the channel that its `type` names. */
  async send(message: Message, options?: SendOptions): Promise<Receipt> {
    const { type, idempotencyKey, ...content } = message;
    const id = SENDS.get(type);
    if (!id) {
      throw new TypeError(`A message's type must be one of ${[...SENDS.keys()].join(", ")}`);
    }
    // The caller's key goes in the body, where batches have it too, and in the header, which detects changed content.
    const fields = { ...content, idempotencyKey: idempotencyKey ?? options?.idempotencyKey ?? undefined };
    try {
      const { data, replayed } = await this.#post<Output<"Receipt">>(id, [], fields, fields.idempotencyKey, options);
      return { jobId: data.jobId, duplicate: replayed };
    } catch (error) {
      if (error instanceof ApiError && error.code === "duplicate" && error.jobId) {
        return { jobId: error.jobId, duplicate: true };
      }
      throw error;
    }
  }

  /** Sends up to 1,000 messages. All are accepted or none. */
  async sendBatch(messages: readonly Message[], options?: SendOptions): Promise<Receipt[]> {
    const fields = { notifications: messages };
    return receiptsIn(await this.#post("sendBatch", [], fields, undefined, options));
  }

  /** Publishes an event, and returns a receipt for each endpoint that gets it. There may be none. */
  async publish(event: JsonBody<"sendEvent"> & Idempotent, options?: SendOptions): Promise<Receipt[]> {
    const { idempotencyKey, ...fields } = event;
    return receiptsIn(await this.#post("sendEvent", [], fields, idempotencyKey, options));
  }

  /** Triggers a workflow. Its runs are made in the background. */
  async trigger(
    workflow: string,
    trigger: JsonBody<"triggerWorkflow"> & Idempotent,
    options?: SendOptions,
  ): Promise<TriggerReceipt> {
    const { idempotencyKey: key, ...fields } = trigger;
    const answer = await this.#post<Output<"TriggerReceipt">>("triggerWorkflow", [workflow], fields, key, options);
    return { ...answer.data, duplicate: answer.replayed };
  }

  readonly account = {
    usage: this.method("getUsage"),
    settings: this.method("getSettings"),
    changeSettings: this.method("changeSettings"),
    sender: this.method("getDefaultSender"),
    setSender: this.method("setDefaultSender"),
    clearSender: this.method("clearDefaultSender"),
  };

  readonly campaigns = {
    list: this.method("listCampaigns"),
    get: this.method("getCampaign"),
    cancel: this.method("cancelCampaign"),
    startCancel: this.backgroundMethod("cancelCampaign"),
    upload: this.method("uploadRecipients"),
    startUpload: this.backgroundMethod("uploadRecipients"),
    sendToList: this.method("uploadRecipients"),
    startSendToList: this.backgroundMethod("uploadRecipients"),
  };

  readonly configuration = {
    apply: this.method("applyConfiguration"),

    /** Returns every layout, template, topic, event type and workflow, however many pages they fill. */
    get: async (options?: CallOptions): Promise<Omit<Output<"Configuration">, "next">> => {
      const getPage = this.method("getConfiguration");
      let { next, ...whole } = await getPage({}, options);
      while (next) {
        const page = await getPage({ after: next }, options);
        for (const [kind, items] of Object.entries(page)) {
          if (Array.isArray(items)) {
            (whole[kind as keyof typeof whole] as unknown[]).push(...items);
          }
        }
        next = page.next;
      }
      return whole;
    },
  };

  readonly devices = {
    list: this.method("listDevices"),
    add: this.method("addDevice"),
    remove: this.method("removeDevice"),
  };

  readonly domains = {
    list: this.method("listDomains"),
    add: this.method("addDomain"),
    get: this.method("getDomain"),
    verify: this.method("verifyDomain"),
    addDkimKey: this.method("addDkimKey"),
    stopDkimSigning: this.method("stopDkimSigning"),
    remove: this.method("removeDomain"),
  };

  readonly endpoints = {
    list: this.method("listEndpoints"),
    add: this.method("addEndpoint"),
    get: this.method("getEndpoint"),
    update: this.method("changeEndpoint"),
    remove: this.method("deleteEndpoint"),
    rotateSecret: this.method("rotateEndpointSecret"),
    sendTest: this.method("sendTestEvent"),
    replay: this.method("replayEndpointFailures"),
    startReplay: this.backgroundMethod("replayEndpointFailures"),
  };

  readonly erasures = {
    erase: this.method("erasePerson"),
    startErase: this.backgroundMethod("erasePerson"),
  };

  readonly eventTypes = {
    list: this.method("listEventTypes"),
    get: this.method("getEventType"),
    save: this.method("saveEventType"),
    delete: this.method("deleteEventType"),
  };

  readonly inbox = {
    list: this.method("listInbox"),
  };

  readonly jobs = {
    list: this.method("listJobs"),
    get: this.method("getJob"),
    retry: this.method("retryJob"),
    retryFailed: this.method("retryFailedJobs"),
    startRetryFailed: this.backgroundMethod("retryFailedJobs"),
    sendNow: this.method("sendJobNow"),
    cancel: this.method("cancelJob"),
    dismiss: this.method("dismissFailedJob"),
  };

  readonly keys = {
    list: this.method("listKeys"),
    create: this.method("createKey"),
    revoke: this.method("revokeKey"),
  };

  readonly layouts = {
    list: this.method("listLayouts"),
    get: this.method("getLayout"),
    save: this.method("saveLayout"),
    versions: this.method("listLayoutVersions"),
    delete: this.method("deleteLayout"),
  };

  readonly lists = {
    list: this.method("listLists"),
    get: this.method("getList"),
    save: this.method("saveList"),
    delete: this.method("deleteList"),
    members: this.method("listMembers"),

    /** Adds any number of subscribers, 1,000 to a call, and returns how many were not members yet. */
    addMembers: async (key: string, subscriberIds: Many<string>, options?: CallOptions) => {
      let added = 0;
      for await (const subscribers of batchesOf(subscriberIds)) {
        added += (await this.method("addMembers")(key, { subscribers }, options)).added;
      }
      return { added };
    },

    /** Removes any number of subscribers, 1,000 to a call, and returns how many were members. */
    removeMembers: async (key: string, subscriberIds: Many<string>, options?: CallOptions) => {
      let removed = 0;
      for await (const subscribers of batchesOf(subscriberIds)) {
        removed += (await this.method("removeMembers")(key, { subscribers }, options)).removed;
      }
      return { removed };
    },
  };

  readonly operations = {
    get: this.method("getOperation"),

    /** Returns an operation's result, or throws the `ApiError` that it failed with. It takes one, or its id. */
    wait: async <Result = Record<string, unknown>>(
      operation: Operation<Result> | string,
      options: WaitOptions = {},
    ): Promise<Result> => {
      const id = typeof operation === "string" ? operation : operation.id;
      const { waitMs = 600_000 } = options;
      const deadline = Date.now() + waitMs;
      for (let pause = 100; ; pause = Math.min(pause * 2, MAX_POLL_MS)) {
        const { status, result, error } = await this.method("getOperation")(id, options);
        if (error) {
          throw new ApiError(error);
        }
        if (result) {
          return result as Result;
        }
        if (Date.now() >= deadline) {
          throw new StillRunning(`Operation ${id} is still ${status} after ${waitMs} ms`);
        }
        await sleep(Math.min(pause, deadline - Date.now()), options.signal);
      }
    },
  };

  readonly pauses = {
    list: this.method("listPauses"),
    add: this.method("pauseSending"),
    remove: this.method("removePause"),
  };

  readonly portal = {
    link: this.method("makePortalLink"),
    endSessions: this.method("endPortalSessions"),
  };

  readonly providers = {
    list: this.method("listProviders"),
    add: this.method("addProvider"),
    change: this.method("changeProvider"),
    remove: this.method("removeProvider"),
    order: this.method("orderProviders"),
  };

  readonly runs = {
    list: this.method("listRuns"),
    get: this.method("getRun"),
    continue: this.method("continueRun"),
    retry: this.method("retryRun"),
    cancel: this.method("cancelRun"),
  };

  readonly service = {
    ping: this.method("ping"),
    info: this.method("getVersion"),
    health: this.method("checkHealth"),
    checkProcess: this.method("checkProcess"),
  };

  readonly signingSecret = {
    status: this.method("getSigningStatus"),
    rotate: this.method("rotateSigningSecret"),
    remove: this.method("removeSigningSecret"),
  };

  readonly subscribers = {
    list: this.method("listSubscribers"),
    get: this.method("getSubscriber"),
    save: this.method("saveSubscriber"),
    change: this.method("changeSubscriber"),
    delete: this.method("eraseSubscriber"),
    startDelete: this.backgroundMethod("eraseSubscriber"),
    preferences: this.method("getPreferences"),
    changePreferences: this.method("changePreferences"),
    changes: this.method("listPreferenceChanges"),
    jobs: this.method("listSubscriberSJobs"),
    feed: this.method("listSubscriberSFeed"),
    token: this.method("makeSubscriberToken"),
    importCsv: this.method("importSubscribers"),
    startImport: this.backgroundMethod("importSubscribers"),
    exportCsv: this.method("exportSubscribers"),

    /** Returns how many items of their feed are neither read nor archived. */
    unread: async (subscriberId: string, options?: CallOptions): Promise<number> => {
      return (await this.method("listSubscriberSFeed")(subscriberId, { limit: 1 }, options).page()).unread;
    },

    /** Makes or merges any number of subscribers, 1,000 to a call. If a call fails, the earlier ones stand. */
    saveMany: async (all: Many<Input<"IdentifiedSubscriberRequest">>, options?: CallOptions) => {
      const total: Output<"SavedSubscribers"> = { created: 0, updated: 0 };
      for await (const subscribers of batchesOf(all)) {
        const { created, updated } = await this.method("saveSubscribers")({ subscribers }, options);
        total.created += created;
        total.updated += updated;
      }
      return total;
    },
  };

  readonly suppressions = {
    list: this.method("listSuppressions"),
    add: this.method("suppressAddress"),
    remove: this.method("removeSuppression"),
    importCsv: this.method("importSuppressions"),
    exportCsv: this.method("exportSuppressions"),
  };

  readonly templates = {
    list: this.method("listTemplates"),
    get: this.method("getTemplate"),
    save: this.method("saveTemplate"),
    versions: this.method("listTemplateVersions"),
    preview: this.method("previewTemplate"),
    delete: this.method("deleteTemplate"),
  };

  readonly topics = {
    list: this.method("listTopics"),
    get: this.method("getTopic"),
    save: this.method("saveTopic"),
    delete: this.method("deleteTopic"),
  };

  readonly triggers = {
    get: this.method("getTrigger"),
    retryFailed: this.method("retryTrigger"),
  };

  readonly workflows = {
    list: this.method("listWorkflows"),
    get: this.method("getWorkflow"),
    save: this.method("saveWorkflow"),
    delete: this.method("deleteWorkflow"),
    cancel: this.method("cancelRuns"),
    retryFailed: this.method("retryFailedRuns"),
  };

  /** Makes a call that sends. It has an idempotency key, so that no retry can send twice. */
  async #post<Data>(
    id: keyof Calls,
    parameters: string[],
    fields: object,
    key: Idempotent["idempotencyKey"],
    options: SendOptions | undefined,
  ): Promise<Answer<Data>> {
    const request = buildRequest(ROUTES[id], parameters, fields);
    return this.transport.call(await withIdempotencyKey(request, key ?? options?.idempotencyKey), options);
  }
}

function receiptsIn({ data, replayed }: Answer<Output<"Receipts">>): Receipt[] {
  return data.jobs.map(({ jobId, duplicate = false }) => ({ jobId, duplicate: replayed || duplicate }));
}

/** Yields arrays of as many as one call takes. */
async function* batchesOf<Item>(items: Many<Item>): AsyncGenerator<Item[]> {
  if (typeof items === "string") {
    throw new TypeError("Pass an array, not one string");
  }
  let batch: Item[] = [];
  for await (const item of items) {
    if (batch.push(item) === MAX_BATCH) {
      yield batch;
      batch = [];
    }
  }
  if (batch.length > 0) {
    yield batch;
  }
}
