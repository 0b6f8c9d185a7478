/** The root of this package's errors. None of them holds the API key. */
export class NotifyKitError extends Error {
  override name = "NotifyKitError";
}

/** What is wrong with one field, such as `notifications.3.to`. */
export interface Detail {
  field: string;
  message: string;
}

export interface Failure {
  status: number;
  code: string;
  error: string;
  details?: Detail[] | undefined;
  retryAfter?: number | undefined;
  jobId?: string | undefined;
}

/** An error response. `code` is `unexpected_reply` if something other than NotifyKit answered, such as a proxy. */
export class ApiError extends NotifyKitError {
  override name = "ApiError";
  readonly status: number;
  readonly code: string;
  readonly details: Detail[];
  /** The seconds to wait before trying again. */
  readonly retryAfter: number | undefined;
  /** In a 409, the job that first used the `idempotencyKey`. */
  readonly jobId: string | undefined;

  constructor(failure: Failure) {
    super(`${failure.error} (${failure.status} ${failure.code})`);
    this.status = failure.status;
    this.code = failure.code;
    this.details = failure.details ?? [];
    this.retryAfter = failure.retryAfter;
    this.jobId = failure.jobId;
  }
}

/** No answer came. Unless it is a `NoReply`, no connection could be made. */
export class Unreachable extends NotifyKitError {
  override name = "Unreachable";
}

/** The request may have been sent and no reply came, so it may have been carried out. */
export class NoReply extends Unreachable {
  override name = "NoReply";
}

/** `operations.wait` has given up. The work continues. */
export class StillRunning extends NotifyKitError {
  override name = "StillRunning";
}

/** The webhook is forged, changed, unsigned or stale. */
export class InvalidSignature extends NotifyKitError {
  override name = "InvalidSignature";
}
