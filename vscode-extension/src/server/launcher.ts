// Which server to run, and with which settings and keys. A workspace has no say in any of it.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { ConfigurationTarget, type ExtensionContext, env, workspace } from "vscode";
import { Failure } from "../log";
import { installed } from "./install";

export interface Launch {
  program: string;
  environment: Record<string, string>;
  /** Keys of `config.toml`, which take the place of the file's. */
  config: object;
}

export interface Endpoint {
  api: string;
  base_url: string;
  api_key_env?: string;
}

const KEYS = "keys";

export class Launcher {
  private installing?: Promise<string>;

  constructor(private readonly context: ExtensionContext) {}

  async program(): Promise<string> {
    const named = settings().get<string>("serverPath")?.trim();
    if (named) return named.replace(/^~(?=[\\/])/, homedir);
    const extras = settings().get("claudeSdk") ? "[claude]" : "";
    this.installing ??= installed(this.context, extras).finally(() => {
      this.installing = undefined;
    });
    return this.installing;
  }

  async launch(): Promise<Launch> {
    const program = await this.program();
    const model = settings().get<string>("model") || undefined;
    const config = { model, endpoints: settings().get("endpoints"), ripgrep: ripgrep() };
    return { program, environment: await this.keys(), config };
  }

  async setModel(model: string): Promise<void> {
    await settings().update("model", model, ConfigurationTarget.Global);
  }

  async addEndpoint(name: string, endpoint: Endpoint): Promise<void> {
    const endpoints = { ...settings().get<object>("endpoints"), [name]: endpoint };
    await settings().update("endpoints", endpoints, ConfigurationTarget.Global);
  }

  async addClaudeSdk(): Promise<void> {
    if (settings().get("serverPath")) {
      throw new Failure("`cadre.serverPath` names your own server. Install its `claude` extra.");
    }
    await settings().update("claudeSdk", true, ConfigurationTarget.Global);
  }

  async setKey(variable: string, key: string): Promise<void> {
    const keys = { ...(await this.keys()), [variable]: key };
    await this.context.secrets.store(KEYS, JSON.stringify(keys));
  }

  async forgetKeys(): Promise<void> {
    await this.context.secrets.delete(KEYS);
  }

  /** By the name of the environment variable that the server reads each one from. */
  private async keys(): Promise<Record<string, string>> {
    return JSON.parse((await this.context.secrets.get(KEYS)) ?? "{}");
  }
}

/** Every setting has the scope `machine`, so VS Code ignores a workspace's values. */
function settings() {
  return workspace.getConfiguration("cadre");
}

function ripgrep(): string | undefined {
  const name = process.platform === "win32" ? "rg.exe" : "rg";
  return ["node_modules", "node_modules.asar.unpacked"]
    .map((modules) => join(env.appRoot, modules, "@vscode", "ripgrep", "bin", name))
    .find(existsSync);
}
