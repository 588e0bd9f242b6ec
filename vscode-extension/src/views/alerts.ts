// Notifications for what waits on the user: approvals, interrupted work and runs that ended.

import { window } from "vscode";
import { offer, type Remedies } from "../log";
import type { Project } from "../project";
import type { Projects } from "../projects";
import type { Approval, Run } from "../protocol";
import type { State } from "../server/state";
import { answersTo, canMend, LOOKS, lookOfRun, progressOf } from "../wording";
import type { Conversation } from "./conversation";

export function raiseAlerts(projects: Projects, conversation: Conversation): void {
  const greeted = new WeakSet<State>();
  const running = new Set<string>();
  let asked = new Set<string>();

  projects.onDidChange(() => {
    const open = new Set<string>();
    for (const project of projects.all()) {
      const { state } = project;
      if (!state) continue;
      if (!greeted.has(state)) offerToResume(project, state);
      greeted.add(state);

      for (const run of state.runs.values()) {
        if (run.status === "running") running.add(run.id);
        else if (running.delete(run.id)) announce(project, run);
      }
      for (const approval of state.approvals) {
        open.add(approval.id);
        if (!asked.has(approval.id) && !conversation.shows(approval)) ask(project, approval);
      }
    }
    asked = open;
  });
}

function offerToResume(project: Project, state: State): void {
  const roots = state.roots().filter(({ status }) => status === "interrupted");
  if (!roots[0]) return;
  const others = roots.length > 1 ? ` and ${roots.length - 1} more were` : " was";
  const message = `“${roots[0].label}”${others} interrupted. Nothing is spent until you resume.`;
  void offer(window.showWarningMessage, message, {
    Resume: ["cadre.resumeAll", { project }],
    Show: ["cadre.agents.focus"],
  });
}

function announce(project: Project, run: Run): void {
  const { id, status, stopReason } = run;
  if (status !== "settled" || stopReason === "cancelled") return;
  const well = lookOfRun(run).icon === LOOKS.completed.icon;
  const target = { project, runId: id };
  const remedies: Remedies = { "Show Result": ["cadre.showRun", target] };
  if (stopReason === "error" && canMend(run))
    remedies["Mend Script"] = ["cadre.mendScript", target];
  void offer(
    well ? window.showInformationMessage : window.showWarningMessage,
    `${run.name}: ${progressOf(run)}. ${run.error ?? ""}`,
    remedies,
  );
}

/** Closing the notification answers nothing: the approval stays in the conversation. */
function ask(project: Project, approval: Approval): void {
  const remedies: Remedies = {};
  for (const [title, answer] of answersTo(approval)) {
    remedies[title] = ["cadre.answerApproval", project, { approvalId: approval.id, answer }];
  }
  void offer(window.showWarningMessage, approval.question, remedies);
}
