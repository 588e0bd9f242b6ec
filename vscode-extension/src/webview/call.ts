// A tool call as one line, which unfolds to its arguments or its diff, and its result.

import { diffLines } from "diff";
import type { Call, ResultEvent } from "../protocol";
import { LOOKS } from "../wording";
import { button, element, fill, foldable, icon } from "./dom";
import { tell } from "./host";

type Arguments = Record<string, unknown>;

/** The first of these that a call has says most about it. */
const TELLING = [
  "file_path",
  "command",
  "pattern",
  "description",
  "subject",
  "name",
  "to",
  "action",
];
const DIFF_PATIENCE_MS = 200;

export class CallView {
  readonly element: HTMLElement;
  private readonly mark = element("span.mark", icon("ellipsis"));
  private readonly outcome = element("div");
  private result?: ResultEvent;

  constructor(call: Call) {
    const given = parse(call.arguments);
    const subject = TELLING.map((key) => given?.[key]).find((value) => typeof value === "string");
    const summary = element(
      "summary",
      element("span.name", call.name),
      element("span.subject", subject?.slice(0, 300)),
      this.mark,
    );
    this.element = foldable("call", summary, () => {
      queueMicrotask(() => this.drawResult());
      return [...(given ? argumentsOf(given) : [element("pre", call.arguments)]), this.outcome];
    });
  }

  finish(result: ResultEvent): void {
    this.result = result;
    fill(this.mark, result.isError ? icon("error", LOOKS.error.color) : icon("check"));
    this.mark.title = result.isError ? "Failed" : "Done";
    this.drawResult();
  }

  private drawResult(): void {
    if (!this.result || !this.outcome.isConnected) return;
    const { text, isError } = this.result;
    fill(this.outcome, element(isError ? "pre.failed" : "pre.result", text), linkToWhole(text));
  }
}

export function linkToWhole(text: string): HTMLElement | undefined {
  const address = text.match(/cadre:\/\/\w+/)?.[0];
  if (!address) return undefined;
  return button("link", () => tell({ type: "openContent", address }), "Open the whole text");
}

function parse(text: string): Arguments | undefined {
  try {
    const parsed = JSON.parse(text);
    return parsed instanceof Object ? parsed : undefined;
  } catch {
    return undefined;
  }
}

function argumentsOf(given: Arguments): HTMLElement[] {
  const { file_path: path, old_string: before = "", new_string, content, ...others } = given;
  const after = new_string ?? content;
  const rows: HTMLElement[] = Object.entries(others).map(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return element("pre", element("span.key", `${name}: `), text);
  });
  if (typeof before === "string" && typeof after === "string") rows.push(diff(before, after));
  if (typeof path === "string" && !path.startsWith("cadre://")) {
    rows.unshift(button("link", () => tell({ type: "openFile", path }), `Open ${path}`));
  }
  return rows;
}

function diff(before: string, after: string): HTMLElement {
  const options = { timeout: DIFF_PATIENCE_MS, ignoreNewlineAtEof: true };
  const parts = diffLines(before, after, options) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  const blocks = parts.map(({ value, added, removed }) => {
    const sign = added ? "+ " : removed ? "− " : "  ";
    const text = sign + value.replace(/\n$/, "").replaceAll("\n", `\n${sign}`);
    return element(added ? "ins" : removed ? "del" : "span", text);
  });
  return element("pre.diff", element("div", ...blocks));
}
