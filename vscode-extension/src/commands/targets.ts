// Finds what a command is about: the row it came from, the only candidate, or the user's pick.

import { commands, window } from "vscode";
import { Failure } from "../log";
import type { Project, Target } from "../project";
import type { Projects } from "../projects";
import type { Run, Session } from "../protocol";
import { iconOf } from "../views/tree";
import { conditionOf, dotted, LOOKS } from "../wording";
import { type Choice, given, pick } from "./prompts";

export interface Found<W> {
  project: Project;
  work: W;
}

export function isSession(work: Session | Run): work is Session {
  return "label" in work;
}

export function nameOf(work: Session | Run): string {
  return isSession(work) ? work.label : work.name;
}

export class Targets {
  constructor(private readonly projects: Projects) {}

  /** With several folders, that of the active editor comes first. */
  async project(target?: Target): Promise<Project> {
    if (target?.project) return target.project;
    const file = window.activeTextEditor?.document.uri;
    const active = file && this.projects.holding(file);
    const choices = this.projects
      .all()
      .filter(({ isDemo }) => !isDemo)
      .sort((a, b) => Number(b === active) - Number(a === active))
      .map((value) => ({ label: value.folder.name, description: value.folder.uri.fsPath, value }));
    if (choices.length > 0) return oneOf("Folder", choices, "");
    throw new Failure("Agents work in a folder. Open one first.", {
      "Open Folder": ["workbench.action.files.openFolder"],
    });
  }

  /** A project that has a model to work with or, if that will do, an external agent. */
  async ready(target?: Target, { orExternal = false } = {}): Promise<Project> {
    const project = await this.project(target);
    const { model, providers } = await project.request("workspace/describe", {});
    if (!model && !(orExternal && providers.some(({ external }) => external))) {
      given(await commands.executeCommand("cadre.chooseModel"));
    }
    return project;
  }

  async session(title: string, target: Target | undefined, fits = (_: Session) => true) {
    const own = target && { ...target, runId: undefined };
    const found = await this.work(title, own, (work) => isSession(work) && fits(work));
    return found as Found<Session>;
  }

  async run(title: string, target: Target | undefined, fits = (_: Run) => true) {
    const own = target && { ...target, sessionId: undefined };
    return (await this.work(title, own, (work) => !isSession(work) && fits(work))) as Found<Run>;
  }

  async work(
    title: string,
    target: Target | undefined,
    fits: (work: Session | Run) => boolean,
  ): Promise<Found<Session | Run>> {
    if (target?.runId) {
      const { project, runId } = target;
      return { project, work: await project.request("workflow/get", { runId }) };
    }
    if (target?.sessionId) {
      const { project, sessionId } = target;
      return { project, work: await (await project.start()).session(sessionId) };
    }
    const all = await this.projects.inUse();
    const choices = all.flatMap((project) => choicesIn(project, fits, all.length > 1));
    choices.sort((a, b) => b.value.work.updatedAt - a.value.work.updatedAt);
    return oneOf(title, choices, `${title}: there is nothing that this applies to now.`);
  }
}

/** Asks only if there is a choice. */
export async function oneOf<T>(title: string, choices: Choice<T>[], ifNone: string): Promise<T> {
  if (choices.length > 1) return pick(title, choices);
  if (!choices[0]) void window.showInformationMessage(ifNone);
  return given(choices[0]).value;
}

function choicesIn(project: Project, fits: (work: Session | Run) => boolean, named: boolean) {
  const { state, folder } = project;
  if (!state) return [];
  const sessions = [...state.sessions.values()].filter((session) => !state.isWrapper(session));
  return [...sessions, ...state.runs.values()].filter(fits).map((work) => {
    const look = LOOKS[conditionOf(work)];
    const parent = state.sessions.get(work.parentId ?? "");
    const place = parent && !state.isWrapper(parent) && parent.label;
    return {
      label: nameOf(work),
      iconPath: iconOf(look),
      description: dotted(look.word, place, named && folder.name),
      value: { project, work },
    };
  });
}
