// The input box. Each session keeps its own unsent text.

import type { Session } from "../protocol";
import { takesInput } from "../wording";
import { button, element } from "./dom";
import { host, tell } from "./host";

type Delivery = "steer" | "queue";

export class Composer {
  private readonly input = element("textarea");
  private readonly queue = button("secondary", () => this.send("queue"), "Queue");
  private readonly steer = button("primary", () => this.send("steer"), "Send");
  private readonly buttons = element("div.buttons", this.queue, this.steer);
  readonly element = element("div.composer", this.input, this.buttons);

  private readonly drafts = host.getState() ?? {};
  private key = "";
  private sending?: { key: string; text: string };
  /** It stays the same when a message is sent again, so the server takes it once. */
  private messageId = newId();

  constructor(private readonly onSend: () => void) {
    this.input.ariaLabel = "Message";
    this.queue.title = "Start a turn with this after the current one (Alt+Enter)";
    this.input.addEventListener("input", () => {
      this.messageId = newId();
      this.remember(this.key, this.input.value);
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      this.send(event.altKey ? "queue" : "steer");
    });
  }

  open(sessionId = ""): void {
    if (this.sending?.key === "") {
      this.remember("", "");
      this.remember(sessionId, this.input.value);
      this.sending.key = sessionId;
    }
    // After a crash the same text must keep its id, since the server may have stored it.
    if (sessionId !== this.key) this.messageId = newId();
    this.key = sessionId;
    this.input.value = this.drafts[sessionId] ?? "";
  }

  describe(session: Session | undefined): void {
    const running = session?.status === "running";
    this.queue.hidden = !running;
    this.steer.textContent = running ? "Steer" : "Send";
    this.steer.title = running ? "Add this to the agent's next step (Enter)" : "Send (Enter)";
    this.steer.disabled = !!session && !takesInput(session);
    const invitation = session ? "Message this agent" : "Describe what to do";
    this.input.placeholder = this.steer.disabled ? "This agent takes no more messages" : invitation;
  }

  focus(): void {
    this.input.focus();
  }

  /** What was typed while the message was on its way stays. */
  sent(accepted: boolean): void {
    if (this.sending && accepted) {
      const { key, text } = this.sending;
      const draft = this.drafts[key] ?? "";
      this.remember(key, draft.startsWith(text) ? draft.slice(text.length) : draft);
      this.input.value = this.drafts[this.key] ?? "";
    }
    this.sending = undefined;
  }

  private send(delivery: Delivery): void {
    const text = this.input.value;
    if (this.sending || !text.trim()) return;
    this.sending = { key: this.key, text };
    tell({ type: "send", text, delivery, messageId: this.messageId });
    this.onSend();
    this.focus();
  }

  private remember(key: string, text: string): void {
    if (text) this.drafts[key] = text;
    else delete this.drafts[key];
    host.setState(this.drafts);
  }
}

function newId(): string {
  return crypto.randomUUID();
}
