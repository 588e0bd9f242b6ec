// The top of the conversation: whose it is, how it stands, and what can be done about that.

import type { FromConversation, Summary } from "../messages";
import type { Session } from "../protocol";
import { type Action, actionsOn, conditionOf, doing, dotted, LOOKS, spend } from "../wording";
import { button, element, fill, icon, whenChanged } from "./dom";
import { tell } from "./host";

const ACTIONS: Record<Action, [title: string, icon: string]> = {
  interrupt: ["Interrupt", "debug-pause"],
  stop: ["Stop", "debug-stop"],
  resume: ["Resume", "debug-continue"],
  raiseBudget: ["Raise Budget", "credit-card"],
};

export class Header {
  private readonly title = element("div.title");
  private readonly facts = element("div.facts");
  readonly element = element("header", this.title, this.facts);

  private readonly drawTitle = whenChanged((title: ReturnType<typeof titleOf>) => {
    const { look, parent, label, actions } = title;
    fill(
      this.title,
      icon(look.icon, look.color),
      Object.assign(element("h1", label), { title: label }),
      ...actions.map((action) => tool(...ACTIONS[action], { type: "act", action })),
      parent &&
        tool(`Go to ${parent.label}`, "arrow-up", { type: "openSession", sessionId: parent.id }),
    );
  });

  describe({ session, parent }: Summary): void {
    this.element.hidden = !session;
    if (!session) return;
    this.drawTitle(titleOf(session, parent));
    const reason = session.status === "interrupted" && session.activity;
    this.facts.textContent = dotted(doing(session), reason, spend(session.usage), session.model);
    this.facts.title = this.facts.textContent;
  }
}

function titleOf(session: Session, parent: Summary["parent"]) {
  return {
    look: LOOKS[conditionOf(session)],
    parent,
    label: session.label,
    actions: actionsOn(session),
  };
}

function tool(title: string, name: string, message: FromConversation): HTMLElement {
  const made = button("tool", () => tell(message), icon(name));
  return Object.assign(made, { title, ariaLabel: title });
}
