// What the commands work with.

import type { Uri } from "vscode";
import type { Projects } from "../projects";
import type { Launcher } from "../server/launcher";
import type { Conversation } from "../views/conversation";
import type { Texts } from "../views/texts";
import type { Targets } from "./targets";

export interface Parts {
  extension: Uri;
  launcher: Launcher;
  projects: Projects;
  targets: Targets;
  conversation: Conversation;
  texts: Texts;
}

/** By id, without `cadre.` before it. */
export type Commands = Record<string, (...args: never[]) => unknown>;
