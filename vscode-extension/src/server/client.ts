// The language client of one server process, which serves one folder.

import { homedir } from "node:os";
import { CodeAction, type Command, type Uri, type WorkspaceFolder } from "vscode";
import {
  CloseAction,
  type DynamicFeature,
  ErrorAction,
  ExecuteCommandRequest,
  type InitializeParams,
  LanguageClient,
  type Middleware,
  RevealOutputChannelOn,
  type StaticFeature,
} from "vscode-languageclient/node";
import { log } from "../log";
import type { Launch } from "./launcher";

/** What a quick fix or a lens of some folder's server asks for. */
export interface ServerCommand {
  folder: string;
  file: string;
  command: string;
  params: object;
}

export class Client extends LanguageClient {
  constructor(folder: WorkspaceFolder, launch: Launch, onClosed: () => void) {
    const options = { cwd: homedir(), env: { ...process.env, ...launch.environment } };
    const pattern = { baseUri: folder.uri.toString(), pattern: "**/*" };
    super(
      "cadre",
      "Cadre",
      { command: launch.program, args: ["serve"], options },
      {
        workspaceFolder: folder,
        documentSelector: [{ scheme: "file", pattern }],
        initializationOptions: launch.config,
        initializationFailedHandler: () => false,
        outputChannel: log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
        middleware: routingTo(folder),
        errorHandler: {
          error: () => ({ action: ErrorAction.Continue, handled: true }),
          closed: () => {
            onClosed();
            return {
              action: CloseAction.DoNotRestart,
              handled: true,
              message: "The server ended.",
            };
          },
        },
      },
    );
  }

  /** Command ids are global, so the servers of two folders cannot both register theirs. */
  override registerFeature(feature: StaticFeature | DynamicFeature<unknown>): void {
    const method = "registrationType" in feature && feature.registrationType.method;
    if (method !== ExecuteCommandRequest.method) super.registerFeature(feature);
  }

  /** The library's own notifications would repeat ours, without the fix. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }

  protected override fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = { cadre: { approvals: true } };
  }
}

function routingTo(folder: WorkspaceFolder): Middleware {
  function route(file: Uri, offered: Command | undefined): void {
    if (!offered) return;
    const routed: ServerCommand = {
      folder: folder.uri.toString(),
      file: file.toString(),
      command: offered.command,
      params: offered.arguments?.[0] ?? {},
    };
    Object.assign(offered, { command: "cadre.runServerCommand", arguments: [routed] });
  }

  return {
    async provideCodeActions(document, range, context, token, next) {
      const actions = await next(document, range, context, token);
      for (const action of actions ?? []) {
        route(document.uri, action instanceof CodeAction ? action.command : action);
      }
      return actions;
    },
    async provideCodeLenses(document, token, next) {
      const lenses = await next(document, token);
      for (const lens of lenses ?? []) route(document.uri, lens.command);
      return lenses;
    },
  };
}
