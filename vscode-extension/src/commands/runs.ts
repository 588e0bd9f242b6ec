// Commands that start workflows and Ralph loops, and show what came of them.

import { commands, window } from "vscode";
import { messageOf } from "../log";
import type { Project, Target } from "../project";
import type { RunInFull, StartWorkflow } from "../protocol";
import { canRetry, dotted, lines, progressOf, spend } from "../wording";
import type { Commands, Parts } from "./parts";
import { ask, pick } from "./prompts";

export function runCommands({ targets, texts }: Parts): Commands {
  return {
    async runWorkflow(target?: Target) {
      const project = await targets.ready(target);
      const { workflows } = await project.request("workflow/listSaved", {});
      const choices = workflows.map((value) => ({
        label: value.name,
        description: value.source,
        detail: value.description.split("\n")[0],
        value,
      }));
      const { name, script, description } = await pick("Run Workflow", choices);
      await startWorkflow(project, { name, script }, description);
    },

    async startRalph(target?: Target) {
      const project = await targets.ready(target);
      const objective = await ask("Ralph Loop", {
        placeHolder: "The objective, which a fresh agent gets in each round",
      });
      const verify = await ask("Verify Command", {
        placeHolder: "Such as: npm test",
        prompt: "The loop ends only when this passes. Leave it empty to take the agent's word.",
        optional: true,
      });
      await project.request("ralph/start", { objective, verify: verify || undefined });
      await commands.executeCommand("cadre.agents.focus");
    },

    async retryFailed(target?: Target) {
      const { project, work } = await targets.run("Retry Failed Agents", target, canRetry);
      await project.request("workflow/resume", { runId: work.id, retryFailed: true });
    },

    async showRun(target?: Target) {
      const { project, work } = await targets.run("Show Run", target);
      const text = reportOf(await project.request("workflow/get", { runId: work.id }));
      const name = `${work.name.replace(/[\\/]/g, " ")}.txt`;
      await window.showTextDocument(texts.uri(name, () => text));
    },
  };
}

export async function startWorkflow(project: Project, workflow: StartWorkflow, about = "") {
  const text = /\bargs\b/.test(workflow.script ?? "")
    ? await ask(`Arguments of ${workflow.name}`, {
        placeHolder: "JSON, or nothing",
        prompt: about.replace(/\s+/g, " "),
        optional: true,
        validateInput: jsonProblem,
      })
    : "";
  await project.request("workflow/start", { ...workflow, args: text ? JSON.parse(text) : {} });
  await commands.executeCommand("cadre.agents.focus");
}

function jsonProblem(text: string): string | undefined {
  try {
    JSON.parse(text);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function reportOf(run: RunInFull): string {
  const { value } = run;
  const result = typeof value === "string" ? value : JSON.stringify(value, undefined, 2);
  return lines(
    run.description,
    dotted(progressOf(run), spend(run.usage)),
    run.warning,
    run.error,
    result && `\nResult\n\n${result}`,
    run.log.length > 0 && `\nLog\n\n${run.log.join("\n")}`,
  );
}
