// The "Cadre" output channel, and how failures reach the user.

import { CancellationError, commands, window } from "vscode";
import type { Code } from "./protocol";
import { inert } from "./wording";

export const log = window.createOutputChannel("Cadre", { log: true });

/** Button titles, with the command that each one runs. */
export type Remedies = Record<string, readonly [command: string, ...args: unknown[]]>;

export class Failure extends Error {
  constructor(
    message: string,
    readonly remedies: Remedies = {},
  ) {
    super(message);
  }
}

export function codeOf(error: unknown): Code | undefined {
  return (error as { data?: { code?: Code } }).data?.code;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

const reported = new WeakSet<object>();

/** Several callers may wait for one failed start, which is shown once. */
export function report(error: unknown): void {
  if (error instanceof CancellationError || reported.has(Object(error))) return;
  reported.add(Object(error));
  log.error(messageOf(error));
  void offer(window.showErrorMessage, messageOf(error), remediesFor(error));
}

export async function offer(
  show: (message: string, ...titles: string[]) => Thenable<string | undefined>,
  message: string,
  remedies: Remedies = {},
): Promise<void> {
  const chosen = remedies[(await show(inert(message), ...Object.keys(remedies))) ?? ""];
  if (chosen) await commands.executeCommand(...chosen);
}

function remediesFor(error: unknown): Remedies {
  if (error instanceof Failure) return error.remedies;
  if (messageOf(error).includes("`cadre.claudeSdk`")) {
    return { "Install It (300 MB)": ["cadre.addClaudeSdk"] };
  }
  if (codeOf(error) === "INVALID_CONFIG") {
    return { "Choose Model": ["cadre.chooseModel"], "Open Config": ["cadre.openConfig"] };
  }
  return codeOf(error) ? {} : { "Show Log": ["cadre.showLog"] };
}
