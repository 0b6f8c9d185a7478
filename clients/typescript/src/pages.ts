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
    let query = (this.#query as { page?: number }).page ? this.#query : { limit: MAX_LIMIT, ...this.#query };
    for (;;) {
      const { data, pagination } = await this.#fetchPage(query);
      yield* data as Awaited<Reply["data"][number]>[];
      const { page, totalPages, nextCursor } = pagination;
      if (nextCursor) {
        query = { ...query, page: undefined, cursor: nextCursor };
      } else if (nextCursor === undefined && page && totalPages && page < totalPages) {
        query = { ...query, page: page + 1 };
      } else {
        return;
      }
    }
  }
}
