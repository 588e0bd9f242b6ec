// How each kind of event looks. What Cadre says never looks like what an agent said.

import type { EndEvent, Entry, MessageEvent, NoticeEvent } from "../protocol";
import { LOOKS } from "../wording";
import { linkToWhole } from "./call";
import { button, element, foldable, icon } from "./dom";
import { tell } from "./host";
import { markdown } from "./markdown";

export function words(text: string, reasoning: string): HTMLElement {
  const thought = () => [element("div.plain", reasoning)];
  return element(
    "div.reply",
    !!reasoning && foldable("reasoning", element("summary", "Reasoning"), thought),
    !!text && markdown(text),
  );
}

/** Anything but a reply or a result, which belong together. */
export function aside({ event }: Entry): HTMLElement | undefined {
  switch (event.kind) {
    case "message":
      return message(event);
    case "notice":
      return notice(event);
    case "end":
      return event.stopReason === "completed" ? undefined : ending(event);
    case "compaction":
      return foldable("reasoning", element("summary", "Earlier history was summarised"), () => [
        markdown(event.summary),
      ]);
    default:
      return undefined;
  }
}

function sessionLink(sessionId: string, label: string): HTMLElement {
  return button("link", () => tell({ type: "openSession", sessionId }), label);
}

function message({ sender, task, text }: MessageEvent): HTMLElement {
  if (!sender) return element("div.message.own", element("div.plain", text));
  const from = element(
    "div.from",
    icon(task ? "checklist" : "mail"),
    task ? "Task from" : "Mail from",
    sessionLink(sender.id, sender.label),
  );
  return element("div.message.mail", from, markdown(text));
}

function notice({ text, about, quote, stopReason }: NoticeEvent): HTMLElement {
  const look = stopReason && LOOKS[stopReason];
  const from = element(
    "div.from",
    icon(look?.icon ?? "info", look?.color),
    "Notice from Cadre",
    about && sessionLink(about, "Open agent"),
  );
  return element(
    "div.notice",
    from,
    element("div.plain", about ? text.replace(` (${about})`, "") : text),
    !!quote && element("blockquote", markdown(quote), linkToWhole(quote)),
  );
}

function ending({ stopReason, error }: EndEvent): HTMLElement {
  const look = LOOKS[stopReason];
  const from = element("div.from", icon(look.icon, look.color), `Turn ended: ${look.word}`);
  return element("div.notice", from, !!error && element("div.plain", error));
}
