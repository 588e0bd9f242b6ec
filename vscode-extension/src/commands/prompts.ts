// Input boxes and pickers. Escape cancels the whole command, and all text in them stays text.

import {
  CancellationError,
  type InputBoxOptions,
  type QuickPickItem,
  type QuickPickOptions,
  window,
} from "vscode";
import { inert } from "../wording";

export type Choice<T> = QuickPickItem & { value: T };

export async function ask(title: string, options: InputBoxOptions & { optional?: boolean } = {}) {
  const validateInput = (text: string) =>
    text.trim() ? options.validateInput?.(text.trim()) : undefined;
  const box = { ...options, title: inert(title), prompt: options.prompt && inert(options.prompt) };
  const text = given(await window.showInputBox({ ...box, validateInput, ignoreFocusOut: true }));
  return given(text.trim() || (options.optional ? "" : undefined));
}

export async function askList(title: string, placeHolder: string, items: string[] = []) {
  const text = await ask(title, { placeHolder, value: items.join(", "), optional: true });
  // A comma inside braces belongs to a glob.
  return text.split(/,(?![^{]*\})/).flatMap((item) => item.trim() || []);
}

export function askScopes(scopes: string[] = []): Promise<string[]> {
  return askList("Files It Will Change", "Paths or globs, such as src/api, tests/*.py", scopes);
}

export async function pick<T>(title: string, choices: Choice<T>[], placeHolder?: string) {
  return given(await window.showQuickPick(choices.map(harmless), options(title, placeHolder)))
    .value;
}

export async function pickMany<T>(title: string, choices: Choice<T>[]): Promise<T[]> {
  const many = { ...options(title), canPickMany: true } as const;
  return given(await window.showQuickPick(choices.map(harmless), many)).map(({ value }) => value);
}

/** Returns the button that was pressed. */
export async function confirm(question: string, detail: string, ...buttons: string[]) {
  const dialog = { modal: true, detail: inert(detail) };
  return given(await window.showWarningMessage(inert(question), dialog, ...buttons));
}

export function given<T>(answer: T | undefined): T {
  if (answer === undefined) throw new CancellationError();
  return answer;
}

function options(title: string, placeHolder?: string): QuickPickOptions {
  return { title: inert(title), placeHolder, matchOnDescription: true, ignoreFocusOut: true };
}

function harmless<T>(choice: Choice<T>): Choice<T> {
  const { label, description, detail } = choice;
  return {
    ...choice,
    label: inert(label),
    description: description && inert(description),
    detail: detail && inert(detail),
  };
}
