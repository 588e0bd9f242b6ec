// The scrolling log. It starts at the end, and fetches earlier pages as the reader scrolls up.

import type { Entry, EventPage, Output } from "../protocol";
import { CallView } from "./call";
import { button, element, fill } from "./dom";
import { aside, words } from "./events";
import { tell } from "./host";

const NEAR_THE_END = 40;

export class Transcript {
  private readonly earlier = button("link.earlier", () => this.fetchEarlier(), "Show earlier");
  private readonly entries = element("div.entries");
  private readonly draft = element("div.draft");
  private readonly content = element("div.content", this.earlier, this.entries, this.draft);
  readonly element = element("main", this.content);

  private calls = new Map<string, CallView>();
  /** Results whose calls are on a page that has not been fetched. */
  private orphans: Entry[] = [];
  private cursor?: string;
  private lastSeq = 0;
  private streamed = { text: "", reasoning: "" };
  private pinned = true;

  constructor() {
    Object.assign(this.element, { tabIndex: 0, role: "log", ariaLabel: "Transcript" });
    this.draft.ariaBusy = "true";
    let lastTop = 0;
    this.element.addEventListener("scroll", () => {
      const { scrollHeight, scrollTop, clientHeight } = this.element;
      const atEnd = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
      this.pinned = atEnd || (this.pinned && scrollTop >= lastTop);
      lastTop = scrollTop;
      if (!this.pinned && scrollTop < clientHeight) this.fetchEarlier();
    });
    new ResizeObserver(() => this.keepPinned()).observe(this.element);
  }

  open(page: EventPage): void {
    this.calls = new Map();
    this.orphans = [];
    this.lastSeq = 0;
    this.pinned = true;
    fill(this.entries);
    this.setCursor(page.nextCursor);
    this.apply({ events: page.events, reset: true, text: "", reasoning: "" });
  }

  prepend(page: EventPage): void {
    const fromEnd = this.element.scrollHeight - this.element.scrollTop;
    const entries = [...page.events, ...this.orphans.splice(0)];
    const calls = new Map<string, CallView>();
    this.entries.prepend(...this.draw(entries, calls));
    this.calls = new Map([...calls, ...this.calls]);
    this.setCursor(page.nextCursor);
    this.element.scrollTop = this.element.scrollHeight - fromEnd;
  }

  apply(output: Omit<Output, "sessionId">): void {
    const fresh = output.events.filter(({ seq }) => seq > this.lastSeq);
    this.lastSeq = fresh.at(-1)?.seq ?? this.lastSeq;
    this.entries.append(...this.draw(fresh, this.calls));

    const replaced = output.reset || output.events.some(({ event }) => event.kind === "reply");
    if (replaced) this.streamed = { text: "", reasoning: "" };
    this.streamed.text += output.text;
    this.streamed.reasoning += output.reasoning;
    const { text, reasoning } = this.streamed;
    const thinking = !text && !!reasoning && element("div.plain.thinking", reasoning.slice(-400));
    fill(this.draft, thinking, !!text && words(text, ""));
    this.keepPinned();
  }

  pin(): void {
    this.pinned = true;
    this.keepPinned();
  }

  private keepPinned(): void {
    if (this.pinned) this.element.scrollTop = this.element.scrollHeight;
  }

  private draw(entries: Entry[], calls: Map<string, CallView>): HTMLElement[] {
    return entries.flatMap((entry) => {
      const { event } = entry;
      if (event.kind === "reply") {
        const reply = words(event.text, event.reasoning);
        for (const call of event.calls) {
          const view = new CallView(call);
          calls.set(call.id, view);
          reply.append(view.element);
        }
        return reply;
      }
      if (event.kind === "result") {
        const call = calls.get(event.callId);
        if (call) call.finish(event);
        else this.orphans.push(entry);
        calls.delete(event.callId);
      }
      return aside(entry) ?? [];
    });
  }

  private setCursor(cursor: string | undefined): void {
    this.cursor = cursor;
    this.earlier.hidden = !cursor;
  }

  private fetchEarlier(): void {
    if (this.cursor) tell({ type: "earlier", cursor: this.cursor });
    this.cursor = undefined;
  }
}
