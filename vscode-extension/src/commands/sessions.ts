// Commands that talk to, steer and end the work of sessions and runs.

import type { Project, Target } from "../project";
import type { Allowance, AnswerApproval, Budget, Run, Session } from "../protocol";
import { type Action, actionsOn, counted, dollars, isLive, takesInput, tokens } from "../wording";
import type { Commands, Parts } from "./parts";
import { ask, confirm, given } from "./prompts";
import { isSession, nameOf, oneOf } from "./targets";

export function sessionCommands({ projects, targets, conversation }: Parts): Commands {
  const allowing = (action: Action) => (work: Session | Run) => actionsOn(work).includes(action);

  return {
    async newChat(target?: Target) {
      await conversation.open({ project: await targets.ready(target) }, true);
    },

    async openConversation(target?: Target) {
      const { project, work } = await targets.session("Open Conversation", target);
      await conversation.open({ project, sessionId: work.id }, !target);
    },

    async message(target?: Target) {
      const { project, work } = await targets.session("Message", target, takesInput);
      const text = await ask(`Message ${work.label}`, {
        prompt: "It joins the agent's next step.",
      });
      await project.request("session/send", { sessionId: work.id, text });
      await conversation.open({ project, sessionId: work.id }, false);
    },

    async interrupt(target?: Target) {
      const { project, work } = await targets.session("Interrupt", target, allowing("interrupt"));
      await project.request("session/interrupt", { sessionId: work.id });
    },

    async stop(target?: Target) {
      const { project, work } = await targets.work("Stop", target, allowing("stop"));
      if (isSession(work)) await project.request("session/stop", { sessionId: work.id });
      else await project.request("workflow/cancel", { runId: work.id });
    },

    async stopAll() {
      const stop = (project: Project) =>
        (project.state?.roots() ?? [])
          .filter(({ status }) => status !== "settled") // An interrupted root may have live agents.
          .map(({ id }) => project.request("session/stop", { sessionId: id }));
      await Promise.all((await projects.inUse()).flatMap(stop));
    },

    async resume(target?: Target) {
      const { project, work } = await targets.work("Resume", target, allowing("resume"));
      await resume(project, work);
    },

    async resumeAll({ project }: Target) {
      const roots = (await project.start()).roots();
      const interrupted = roots.filter(({ status }) => status === "interrupted");
      await Promise.all(interrupted.map((root) => resume(project, root)));
    },

    async raiseBudget(target?: Target) {
      const { project, work } = await targets.work(
        "Raise Budget",
        target,
        (work) => work.stopReason === "budget" || (isLive(work) && !!work.budget),
      );
      const state = await project.start();
      const run = isSession(work) ? state.runs.get(work.runId ?? "") : undefined;
      const covering = [work, ...(run ? [run] : []), ...state.lineage(work.parentId)];
      const tightest = given(covering.toSorted((a, b) => used(b.budget) - used(a.budget))[0]);
      await resume(project, tightest, await askBudget(tightest));
      const alone = tightest !== work && tightest !== run && work.stopReason === "budget";
      if (alone) await resume(project, work);
    },

    async delete(target?: Target) {
      const { project, work } = await targets.work("Delete", target, () => true);
      const state = await project.start();
      const parent = state.sessions.get(work.parentId ?? "");
      const ofARun = isSession(work) && work.runId;
      const doomed = parent && state.isWrapper(parent) && !ofARun ? parent : work;

      const { agents } = await project.request("changes/agents", {});
      let unapplied = 0;
      for (const agent of agents.filter((agent) => agent.unapplied)) {
        await state.session(agent.sessionId);
        const line = state.lineage(agent.sessionId);
        const within = line.some(({ id, runId }) => [id, runId].includes(doomed.id));
        if (within) unapplied += agent.unapplied ?? 0;
      }
      const lost = unapplied ? ` Unapplied changes to ${counted(unapplied, "file")} are lost.` : "";
      await confirm(
        `Delete “${nameOf(work)}” and its agents?`,
        `Their edits stay in your files, and can no longer be reverted.${lost}`,
        "Delete",
      );
      const discard = unapplied > 0;
      await (isSession(doomed)
        ? project.request("session/delete", { sessionId: doomed.id, discard })
        : project.request("workflow/delete", { runId: doomed.id, discard }));
    },

    async showApproval() {
      const choices = projects.all().flatMap((project) =>
        (project.state?.approvals ?? []).map(({ label, command, sessionId }) => ({
          label,
          detail: command,
          value: { project, sessionId },
        })),
      );
      await conversation.open(await oneOf("Approvals", choices, "No approval is open."), true);
    },

    answerApproval: (project: Project, answer: AnswerApproval) =>
      project.request("approval/answer", answer),
  };
}

function resume(project: Project, work: Session | Run, budget?: Budget): Promise<null> {
  return isSession(work)
    ? project.request("session/resume", { sessionId: work.id, budget })
    : project.request("workflow/resume", { runId: work.id, budget });
}

function used(budget: Allowance | undefined): number {
  if (!budget) return -1;
  const share = (spent: number, most = Infinity) => (most ? spent / most : Infinity);
  return Math.max(share(budget.spentTokens, budget.tokens), share(budget.spentUsd, budget.usd));
}

async function askBudget(work: Session | Run): Promise<Budget> {
  const { spentTokens = 0, spentUsd = 0, tokens: most, usd } = work.budget ?? {};
  const spent = `${tokens(spentTokens)}${spentUsd ? ` (${dollars(spentUsd)})` : ""}`;
  const text = await ask(`Budget of ${nameOf(work)}`, {
    prompt: `The new total, which includes the ${spent} spent so far.`,
    value: usd === undefined ? `${2 * Math.max(most ?? 0, spentTokens)}` : `$${2 * usd}`,
    validateInput: (text) => (parseBudget(text) ? undefined : "Write 500k, 10M or $5."),
  });
  return { tokens: most, usd, ...parseBudget(text) };
}

function parseBudget(text: string): Budget | undefined {
  const [, usd] = text.match(/^\$\s*(\d+(?:\.\d+)?)$/) ?? [];
  if (usd) return { usd: Number(usd) };
  const [, number, unit = ""] = text.toLowerCase().match(/^(\d+(?:\.\d+)?)\s*([km])?$/) ?? [];
  return number
    ? { tokens: Math.round(Number(number) * ({ k: 1e3, m: 1e6 }[unit] ?? 1)) }
    : undefined;
}
