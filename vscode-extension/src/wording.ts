// How states and numbers are put into words and icons, in the views and the webviews alike.

import type { AnswerApproval, Approval, Run, Session, Task, Usage } from "./protocol";

/** A session's status or, once it has settled, how its turn ended. */
export type Condition =
  Exclude<Session["status"], "settled"> | NonNullable<Session["stopReason"]> | "idle";

export interface Look {
  word: string;
  icon: string;
  color?: string;
}

const WARNING = "list.warningForeground";
const FAILURE = "testing.iconFailed";

export const LOOKS: Record<Condition, Look> = {
  running: { word: "working", icon: "loading~spin" },
  waiting: { word: "waiting", icon: "watch", color: "testing.iconQueued" },
  interrupted: { word: "interrupted", icon: "debug-pause", color: WARNING },
  idle: { word: "idle", icon: "circle-large-outline" },
  completed: { word: "done", icon: "pass", color: "testing.iconPassed" },
  cancelled: { word: "stopped", icon: "circle-slash" },
  budget: { word: "out of budget", icon: "credit-card", color: WARNING },
  "max-tokens": { word: "cut off", icon: "warning", color: WARNING },
  refusal: { word: "refused", icon: "error", color: FAILURE },
  error: { word: "failed", icon: "error", color: FAILURE },
};

export const NEEDS_APPROVAL: Look = { word: "needs approval", icon: "shield", color: WARNING };

export type Work = Pick<Session, "status" | "stopReason">;

export function conditionOf(work: Work): Condition {
  return work.status === "settled" ? (work.stopReason ?? "idle") : work.status;
}

export function isLive(work: Work): boolean {
  return work.status === "running" || work.status === "waiting";
}

export function takesInput(session: Session): boolean {
  return session.status !== "settled" || ["root", "continuable"].includes(session.lifecycle);
}

export type Action = "interrupt" | "stop" | "resume" | "raiseBudget";

/** The commands that make sense now. Each is `cadre.` and its name. */
export function actionsOn(work: Session | Run): Action[] {
  const condition = conditionOf(work);
  const actions: Action[] = [];
  if (condition === "running" && "label" in work) actions.push("interrupt");
  if (["interrupted", "cancelled", "error"].includes(condition)) actions.push("resume");
  if (condition === "budget") actions.push("raiseBudget");
  if (work.status !== "settled") actions.push("stop");
  return actions;
}

export function canRetry(run: Run): boolean {
  return run.status === "settled" && run.counts.failed > 0;
}

export function canMend(run: Run): boolean {
  return run.kind === "workflow" && run.status !== "running";
}

export function lookOfTask(task: Task): Look {
  if (task.status === "completed") return LOOKS.completed;
  if (task.ownerStopped) return { word: "owner has stopped", icon: "warning", color: WARNING };
  if (!task.ready) return { word: `after ${task.blockedBy.join(", ")}`, icon: "lock" };
  if (task.status === "pending") return { word: "ready", icon: "circle-large-outline" };
  if (task.warnings.length > 0) return { word: "overlaps", icon: "warning", color: WARNING };
  return { word: "in progress", icon: "play-circle", color: "charts.blue" };
}

export function lookOfRun(run: Run): Look {
  const look = LOOKS[conditionOf(run)];
  const troubled = { ...look, icon: "warning", color: WARNING };
  if (run.stopReason !== "completed") return run.warning && isLive(run) ? troubled : look;
  if (!run.verdict) return run.counts.failed > 0 ? troubled : look;
  return run.verdict === "blocked" || run.verdict === "budget-limited"
    ? { ...troubled, word: run.verdict }
    : { ...look, word: `complete, ${run.verdict}` };
}

export function progressOf(run: Run): string {
  const { started, completed, failed } = run.counts;
  return dotted(
    run.status === "running" ? !run.round && run.phase : lookOfRun(run).word,
    run.round ? `round ${run.round}` : `${completed}/${started}`,
    failed > 0 && `${failed} failed`,
  );
}

/** What it does now, or how it ended. */
export function doing(session: Session): string {
  return (session.status === "running" && session.activity) || LOOKS[conditionOf(session)].word;
}

export function answersTo(approval: Approval): [title: string, AnswerApproval["answer"]][] {
  const answers: ReturnType<typeof answersTo> = [
    ["Allow Once", "once"],
    ["Always Allow", "always"],
    ["Deny", "deny"],
  ];
  return answers.slice(approval.waiting ? 0 : 1);
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function tokens(count: number): string {
  return `${COMPACT.format(count)} tokens`;
}

export function dollars(usd: number): string {
  return usd > 0 && usd < 0.005 ? "<$0.01" : `$${usd.toFixed(2)}`;
}

export function spend({ inputTokens, outputTokens, usd }: Usage): string {
  const total = inputTokens + outputTokens;
  return dotted(total > 0 && tokens(total), !!usd && dollars(usd));
}

export function duration(seconds: number): string {
  const whole = Math.max(0, Math.floor(seconds));
  const minutes = Math.floor(whole / 60);
  if (minutes === 0) return whole === 0 ? "<1s" : `${whole}s`;
  return minutes < 60 ? `${minutes}m` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

type Part = string | false | undefined;

export function dotted(...parts: Part[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function lines(...parts: Part[]): string {
  return parts.filter(Boolean).join("\n");
}

/** Notifications and prompts make a link of `[text](command:...)`, and an icon of `$(name)`. */
export function inert(text: string): string {
  return text.replace(/(?<=[\]$])\(/g, "\u200b(");
}
