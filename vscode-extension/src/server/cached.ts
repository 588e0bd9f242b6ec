// An answer of the server that is fetched only while someone looks at it, one request at a time.

import { log, messageOf } from "../log";

export class Cached<T> {
  private value?: T;
  private stale = true;
  private loading = false;

  constructor(
    private readonly fetch: () => Promise<T>,
    private readonly onLoaded: () => void,
  ) {}

  /** The last answer. If that is out of date, `onLoaded` is called when there is a new one. */
  get(): T | undefined {
    if (this.stale && !this.loading) void this.load();
    return this.value;
  }

  invalidate(): void {
    this.stale = true;
  }

  private async load(): Promise<void> {
    this.stale = false;
    this.loading = true;
    try {
      this.value = await this.fetch();
    } catch (error) {
      log.warn(messageOf(error));
    }
    this.loading = false;
    this.onLoaded();
  }
}
