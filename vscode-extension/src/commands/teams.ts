// Commands for teams and their tasks.

import { window } from "vscode";
import type { Project, Target } from "../project";
import type { Task, Team, UpdateTask } from "../protocol";
import { showGraph } from "../views/graph";
import { iconOf } from "../views/tree";
import { conditionOf, dotted, LOOKS, lookOfTask } from "../wording";
import { pickWorker } from "./delegate";
import type { Commands, Parts } from "./parts";
import { ask, askScopes, type Choice, confirm, given, pick, pickMany } from "./prompts";
import { oneOf } from "./targets";

type Change = Omit<UpdateTask, "teamId" | "taskId" | "expectedRevision">;

export function teamCommands({ extension, projects, targets, conversation }: Parts): Commands {
  async function findTeam(title: string, target?: Target) {
    const { project, work } = await targets.session(title, target, (s) => s.team && !s.parentId);
    return { project, lead: work, team: await project.request("team/get", { teamId: work.id }) };
  }

  /** A command that changes one task, as it was when the user was asked. */
  function changing(title: string, decide: (task: Task, team: Team) => Change | Promise<Change>) {
    return async (target?: Target) => {
      const { project, team } = await findTeam(title, target);
      const task =
        team.tasks.find(({ id }) => id === target?.taskId) ??
        (await oneOf(title, team.tasks.map(taskChoice), "This team has no tasks."));
      await update(project, task, await decide(task, team));
    };
  }

  return {
    async newTeam(target?: Target) {
      const project = await targets.ready(target);
      const { id } = await project.request("session/create", { team: true });
      await conversation.open({ project, sessionId: id }, true);
    },

    async addTeammate(target?: Target) {
      const { project, work } = await targets.session("Add Teammate", target, (s) => !s.parentId);
      const name = await ask("Teammate's Name", { placeHolder: "Such as api-tests" });
      const prompt = await ask(`Add ${name}`, { placeHolder: "What should it work on?" });
      const info = await project.request("workspace/describe", {});
      const providers = info.providers.filter((p) => p.capabilities.includes("continuable"));
      const worker = await pickWorker({ ...info, providers }, work);
      await project.request("team/spawn", { teamId: work.id, name, prompt, ...worker });
    },

    async createTask(target?: Target) {
      const { project, lead, team } = await findTeam("Create Task", target);
      const subject = await ask("Create Task", { placeHolder: "What is to be done?" });
      const nobody = { label: "Nobody yet", description: "any member may claim it", value: "" };
      const owner = await pick("Assign Task", [nobody, ...memberChoices(team)]);
      const task = await project.request("task/create", { teamId: lead.id, subject });
      if (owner) await update(project, task, { action: "assign", owner });
    },

    assignTask: changing("Assign Task", async (task, team) => ({
      action: "assign",
      owner: await pick(`Assign ${task.subject}`, memberChoices(team)),
    })),
    editTask: changing("Edit Task", async (task, team) => ({
      action: "edit",
      ...(await askEdit(task, team)),
    })),
    completeTask: changing("Complete Task", () => ({ action: "complete" })),
    releaseTask: changing("Release Task", () => ({ action: "release" })),
    reopenTask: changing("Reopen Task", () => ({ action: "reopen" })),
    deleteTask: changing("Delete Task", async ({ subject }) => {
      await confirm(`Delete the task “${subject}”?`, "This cannot be undone.", "Delete");
      return { action: "delete" };
    }),

    async showTaskGraph(target?: Target) {
      const { project, lead } = await findTeam("Show Task Graph", target);
      showGraph(extension, projects, project, lead);
    },
  };
}

/** Completing a task runs its `verify` command, which can take long. */
function update(project: Project, { teamId, id, revision }: Task, change: Change) {
  return window.withProgress({ location: { viewId: "cadre.tasks" } }, () =>
    project.request("task/update", { teamId, taskId: id, expectedRevision: revision, ...change }),
  );
}

function taskChoice(task: Task): Choice<Task> {
  const look = lookOfTask(task);
  const description = dotted(task.owner, look.word, task.id);
  return { label: task.subject, description, iconPath: iconOf(look), value: task };
}

function memberChoices({ members }: Team): Choice<string>[] {
  return members.map((member) => ({
    label: member.name,
    description: LOOKS[conditionOf(member)].word,
    value: member.name,
  }));
}

async function askEdit(task: Task, { tasks }: Team): Promise<Partial<Change>> {
  const text = (label: string, field: "subject" | "description" | "verify") => ({
    label,
    description: task[field]?.slice(0, 200),
    value: async () => {
      const edited = await ask(label, { value: task[field], optional: field !== "subject" });
      // An input box drops line breaks, which is no edit.
      return { [field]: given(edited === task[field]?.replace(/\r?\n/g, "") ? undefined : edited) };
    },
  });
  const others = tasks
    .filter(({ id }) => id !== task.id)
    .map((other) => ({ ...taskChoice(other), picked: task.blockedBy.includes(other.id) }));

  const edit = await pick<() => Promise<Partial<Change>>>(`Edit ${task.id}`, [
    text("Subject", "subject"),
    text("Description", "description"),
    {
      label: "Blockers",
      description: task.blockedBy.join(", "),
      value: async () => ({ blockedBy: (await pickMany("Blockers", others)).map(({ id }) => id) }),
    },
    {
      label: "Write Scopes",
      description: task.writeScopes.join(", "),
      value: async () => ({ writeScopes: await askScopes(task.writeScopes) }),
    },
    text("Verify Command", "verify"),
  ]);
  return edit();
}
