const MAX_LIMIT = 100;

interface Page {
  data: unknown[];
  pagination: { page: number | null; totalPages: number | null; nextCursor?: string | null };
}

/** A list. Nothing is fetched until you loop over it with `for await`, or call `all` or `page`. */
export class Pages<Reply extends Page> implements AsyncIterable<Reply["data"][number]> {
  readonly #query: object;
  readonly #fetchPage: (query: object) => Promise<Reply>;

  constructor(query: object, fetchPage: (query: object) => Promise<Reply>) {
    this.#query = query;
    this.#fetchPage = fetchPage;
  }

  /** Returns the one page that the query names, with its `pagination`. */
  page(): Promise<Reply> {
    return this.#fetchPage(this.#query);
  }

  /** Returns the items of every page. */
  async all(): Promise<Reply["data"][number][]> {
    const items = [];
    for await (const item of this) {
      items.push(item);
    }
    return items;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Reply["data"][number], void, undefined> {
    // Larger pages make fewer calls, but would change which items a page number names.
    const query = (this.#query as { page?: number }).page ? this.#query : { limit: MAX_LIMIT, ...this.#query };
    let { data, pagination } = await this.#fetchPage(query);
    const items = [...data];
    // Numbered pages shift when the list changes, so they are all read before the caller can change it.
    while (pagination.nextCursor === undefined && pagination.page && pagination.page < (pagination.totalPages ?? 0)) {
      ({ data, pagination } = await this.#fetchPage({ ...query, page: pagination.page + 1 }));
      items.push(...data);
    }
    yield* items as Awaited<Reply["data"][number]>[];
    while (pagination.nextCursor) {
      ({ data, pagination } = await this.#fetchPage({ ...query, page: undefined, cursor: pagination.nextCursor }));
      yield* data as Awaited<Reply["data"][number]>[];
    }
  }
}
