export { NotifyKit, type NotifyKitOptions, type SendOptions, type WaitOptions } from "./client.js";
export {
  ApiError,
  type Detail,
  InvalidSignature,
  NoReply,
  NotifyKitError,
  StillRunning,
  Unreachable,
} from "./errors.js";
export { ExactNumber } from "./json.js";
export type { Pages } from "./pages.js";
export { type FeedState, SubscriberClient, type SubscriberClientOptions } from "./subscriber-client.js";
export type { CallOptions, Input, Message, Operation, Output, Receipt, TriggerReceipt } from "./types.js";
export { type VerifyOptions, verifyWebhook, type WebhookHeaders } from "./webhooks.js";
