// The Conversation webview: puts its parts together and hands them the extension's messages.

import type { Summary, ToConversation } from "../messages";
import type { Approval } from "../protocol";
import { answersTo, NEEDS_APPROVAL } from "../wording";
import { Composer } from "./composer";
import { button, element, fill, icon, whenChanged } from "./dom";
import { Header } from "./header";
import { tell } from "./host";
import { Transcript } from "./transcript";

const header = new Header();
const transcript = new Transcript();
const composer = new Composer(() => transcript.pin());
const approvals = element("div.approvals");
const pending = element("div.pending");
const blank = element(
  "div.blank",
  icon("comment-discussion"),
  element("p", "Start a chat below, or pick an agent in the Agents view."),
);

const drawApprovals = whenChanged((all: Approval[]) => fill(approvals, ...all.map(approvalCard)));
const drawPending = whenChanged((all: Summary["pending"]) => fill(pending, ...all.map(waiting)));

function approvalCard(approval: Approval): HTMLElement {
  const wish = approval.waiting ? "asks to run" : "was not allowed to run";
  const answers = answersTo(approval).map(([title, answer]) => {
    const send = () => tell({ type: "answer", answer: { approvalId: approval.id, answer } });
    return button(answer === "once" ? "primary" : "secondary", send, title);
  });
  const card = element(
    "section.approval",
    element(
      "div.from",
      icon(NEEDS_APPROVAL.icon, NEEDS_APPROVAL.color),
      `“${approval.label}” ${wish} this outside the sandbox`,
    ),
    element("pre", approval.command),
    element("div.plain", approval.reason),
    element("div.buttons", ...answers),
  );
  return Object.assign(card, { role: "alert" });
}

function waiting(input: Summary["pending"][0]): HTMLElement {
  const from = input.kind === "notice" ? "Cadre" : (input.sender?.label ?? "You");
  const row = element("div", icon("history"), element("span", `${from}: ${input.text}`));
  return Object.assign(row, { title: "Not seen by the agent yet" });
}

function receive(message: ToConversation): void {
  switch (message.type) {
    case "open":
      blank.hidden = !!message.sessionId;
      transcript.element.hidden = !message.sessionId;
      transcript.open(message.page);
      composer.open(message.sessionId);
      break;
    case "earlier":
      transcript.prepend(message.page);
      break;
    case "output":
      transcript.apply(message.output);
      break;
    case "summary":
      header.describe(message.summary);
      composer.describe(message.summary.session);
      drawApprovals(message.summary.approvals);
      drawPending(message.summary.pending);
      break;
    case "sent":
      composer.sent(message.accepted);
      break;
    case "focus":
      composer.focus();
  }
}

const footer = element("footer", approvals, pending, composer.element);
document.body.append(header.element, blank, transcript.element, footer);
receive({ type: "open", page: { events: [] } });
receive({ type: "summary", summary: { approvals: [], pending: [] } });
addEventListener("message", (event) => receive(event.data));
tell({ type: "ready" });
