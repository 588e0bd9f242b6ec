// The rows of the Tasks view: each team's tasks, with their owners and what holds them up.

import { ThemeIcon } from "vscode";
import type { Project } from "../project";
import type { Task } from "../protocol";
import { dotted, lines, lookOfTask } from "../wording";
import { iconOf, type Row } from "./tree";

export function taskRows(project: Project): Row[] {
  const { state } = project;
  const leads = state?.roots().filter(({ team }) => team) ?? [];
  return leads.map(({ id, label, status }, at) => ({
    key: id,
    project,
    sessionId: id,
    expanded: at === 0 || status !== "settled",
    item: { label, iconPath: new ThemeIcon("organization"), contextValue: "team" },
    children: () => {
      const tasks = state?.answer("team/get", { teamId: id })?.tasks ?? [];
      return tasks.map((task) => taskRow(project, task));
    },
  }));
}

function taskRow(project: Project, task: Task): Row {
  const look = lookOfTask(task);
  return {
    key: task.id,
    project,
    sessionId: task.teamId,
    taskId: task.id,
    item: {
      label: task.subject,
      iconPath: iconOf(look),
      description: dotted(task.owner, look.word, task.id),
      contextValue: `task ${task.status}`,
      tooltip: lines(
        `${task.id}: ${task.subject}`,
        task.description.slice(0, 1000),
        task.blockedBy.length > 0 && `After: ${task.blockedBy.join(", ")}`,
        task.writeScopes.length > 0 && `Writes: ${task.writeScopes.join(", ")}`,
        task.verify && `Verified by: ${task.verify}`,
        ...task.warnings,
      ),
    },
  };
}
