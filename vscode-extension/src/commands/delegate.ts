// Delegating a task: one prompt box, whose buttons hold every other choice.

import { posix } from "node:path";
import { type QuickInputButton, ThemeIcon, type Uri, window } from "vscode";
import { Failure, report } from "../log";
import type { Project, Target } from "../project";
import type { Delegation, Session, WorkspaceInfo } from "../protocol";
import { dotted, inert } from "../wording";
import type { Commands, Parts } from "./parts";
import { askScopes, type Choice, given, pick } from "./prompts";

interface Draft extends Delegation {
  continuable?: boolean;
}

interface Option extends QuickInputButton {
  change(draft: Draft): Promise<Partial<Draft>>;
}

const LONGEST_QUOTE = 8000;

export function delegateCommands({ projects, targets, conversation }: Parts): Commands {
  const ready = (target?: Target) => targets.ready(target, { orExternal: true });

  async function delegate(project: Project, start: Partial<Draft>, context = "") {
    const info = await project.request("workspace/describe", {});
    const open = conversation.target?.project === project ? conversation.target : undefined;
    const chat = project.state?.lineage(start.parentId ?? open?.sessionId).at(-1);
    const forkable = chat && !project.state?.isWrapper(chat) ? chat : undefined;

    const options = optionsOf(info, forkable, start.parentId);
    let draft: Draft = { prompt: "", ...start };
    let sessionId: string | undefined;
    // After a refusal the box opens again, so the prompt is not lost.
    while (!sessionId) {
      draft = await compose(draft, options);
      sessionId = await launch(project, draft, context).catch((error) => void report(error));
    }
    await conversation.open({ project, sessionId }, false);
  }

  async function placeOf(file: Uri): Promise<[Project, (file: Uri) => string]> {
    const project = projects.holding(file);
    if (!project) throw new Failure("That file is outside the folders of this workspace.");
    await ready({ project });
    return [project, ({ path }) => posix.relative(project.folder.uri.path, path) || "."];
  }

  return {
    delegate: async (target?: Target) => delegate(await ready(target), {}),

    delegateUnder: async (target: Target) =>
      delegate(await ready(target), { parentId: target.sessionId }),

    async delegateSelection() {
      const { document, selection } = given(window.activeTextEditor);
      const [project, relative] = await placeOf(document.uri);
      const { start, end } = selection;
      const last = Math.max(start.line + 1, end.character ? end.line + 1 : end.line);
      const text = document.getText(selection);
      const quote = text && text.length <= LONGEST_QUOTE ? `:\n${text}` : ".";
      const path = relative(document.uri);
      const context = `\n\nThis is about ${path}, lines ${start.line + 1}-${last}${quote}`;
      await delegate(project, { writeScopes: [path] }, context);
    },

    async delegateFiles(clicked: Uri, selected: Uri[] = [clicked]) {
      const [project, relative] = await placeOf(clicked);
      const paths = selected.filter((file) => projects.holding(file) === project).map(relative);
      await delegate(project, { writeScopes: paths }, `\n\nThis is about ${paths.join(", ")}.`);
    },
  };
}

async function launch(project: Project, { continuable, ...request }: Draft, context: string) {
  const params = { ...request, label: request.prompt, prompt: request.prompt + context };
  return continuable
    ? (await project.request("subagent/startContinuable", params)).childId
    : (await project.request("subagent/startJob", params)).jobId;
}

function optionsOf(info: WorkspaceInfo, chat?: Session, parentId?: string): Option[] {
  const option = (icon: string, tooltip: string, change: Option["change"]) => ({
    iconPath: new ThemeIcon(icon),
    tooltip,
    change,
  });
  return [
    option("hubot", "Choose Who Does It", async () => {
      const worker = await pickWorker(info, chat);
      return { ...worker, parentId: worker.provider === "fork" ? chat?.id : parentId };
    }),
    option("comment-discussion", "One Answer or Continuable", async ({ continuable }) => ({
      continuable: !continuable,
    })),
    option("files", "Set Write Scopes", async ({ writeScopes }) => ({
      writeScopes: await askScopes(writeScopes),
    })),
    option("git-branch", "Shared Checkout or Own Worktree", async ({ isolation }) => ({
      isolation: isolation ? undefined : "worktree",
    })),
  ];
}

export function pickWorker({ providers, agents }: WorkspaceInfo, chat: Session | undefined) {
  const choices: Choice<Pick<Delegation, "provider" | "agent">>[] = [
    ...providers
      .filter(({ name }) => name !== "fork" || chat)
      .map(({ name, description, outside }) => ({
        label: { spawn: "A fresh agent", fork: `A fork of “${chat?.label}”` }[name] ?? name,
        description,
        detail: outside.join(" ") || undefined,
        value: { provider: name, agent: undefined },
      })),
    ...agents.map(({ name, description }) => ({
      label: name,
      description,
      value: { provider: "spawn", agent: name },
    })),
  ];
  return pick("Who Does It", choices);
}

/** Escape in one of the options goes back to the box, so the prompt is not lost. */
async function compose(draft: Draft, options: Option[]): Promise<Draft> {
  const box = Object.assign(window.createInputBox(), {
    title: "Delegate a Task",
    placeholder: "What should the agent do?",
    value: draft.prompt,
    prompt: inert(describe(draft)),
    buttons: options,
    ignoreFocusOut: true,
  });
  const outcome = await new Promise<Option | "accepted" | undefined>((resolve) => {
    box.onDidTriggerButton((button) => resolve(button as Option));
    box.onDidAccept(() => box.value.trim() && resolve("accepted"));
    box.onDidHide(() => resolve(undefined));
    box.show();
  });
  const typed = { ...draft, prompt: box.value.trim() };
  box.dispose();
  if (outcome === "accepted") return typed;
  const changes = await given(outcome)
    .change(typed)
    .catch(() => ({}));
  return compose({ ...typed, ...changes }, options);
}

function describe({ provider = "spawn", agent, continuable, writeScopes, isolation }: Draft) {
  return dotted(
    agent ?? { spawn: "Fresh agent", fork: "Fork" }[provider] ?? provider,
    continuable ? "continuable" : "one answer",
    !!writeScopes?.length && `writes ${writeScopes.join(", ")}`,
    isolation && "own worktree",
  );
}
