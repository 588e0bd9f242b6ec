// One folder and its server, which starts at the first request and again after a crash.

import { EventEmitter, type WorkspaceFolder, window } from "vscode";
import { Failure, log, messageOf, offer, report } from "./log";
import type { Output } from "./protocol";
import { Client } from "./server/client";
import type { Launch } from "./server/launcher";
import { type Request, State } from "./server/state";
import { isLive } from "./wording";

/** What a command acts on. Whatever is missing, the command asks for. */
export interface Target {
  project: Project;
  sessionId?: string;
  runId?: string;
  taskId?: string;
  path?: string;
}

const MOST_CRASHES = 3;
const CRASH_MEMORY_MS = 60_000;
const REMEDIES = { "Show Log": ["cadre.showLog"], "Try Again": ["cadre.restartServer"] } as const;

export class Project {
  readonly id = crypto.randomUUID();
  phase: "idle" | "starting" | "running" | "failed" = "idle";
  /** Present while the server runs. Each process gets a new one. */
  state?: State;
  private client?: Promise<Client>;
  private launched?: string;
  private stopped = false;
  private crashes: number[] = [];
  private readonly output = new EventEmitter<Output>();
  readonly onOutput = this.output.event;

  constructor(
    readonly folder: WorkspaceFolder,
    private readonly launch: () => Promise<Launch>,
    private readonly changed: () => void,
    readonly isDemo = false,
  ) {}

  readonly request: Request = async (name, params) =>
    (await (this.client ?? this.begin())).sendRequest(`cadre/${name}`, params);

  /** Runs what a quick fix or a lens of this server offered. */
  async execute(command: string, params: object): Promise<unknown> {
    const client = await (this.client ?? this.begin());
    return client.sendRequest("workspace/executeCommand", { command, arguments: [params] });
  }

  async start(): Promise<State> {
    await (this.client ?? this.begin());
    return this.state ?? this.start();
  }

  async restart(): Promise<void> {
    this.crashes = [];
    await this.begin();
  }

  /** Settings and keys reach a server only when it starts. */
  async reconfigure(): Promise<void> {
    await this.client?.catch(() => undefined);
    if (this.phase === "idle") return;
    const launch = JSON.stringify(await this.launch());
    if (launch === this.launched) return void (await this.client);

    this.launched = launch;
    if (!this.state?.working() && !this.state?.roots().some(isLive)) return this.restart();
    const message =
      `The new settings apply to ${this.folder.name} once its server restarts. ` +
      "That interrupts the agents at work, and you can resume them.";
    void offer(window.showInformationMessage, message, {
      "Restart Now": ["cadre.restartServer", { project: this }],
    });
  }

  /** For good: a notification or a tab that is still open cannot start it again. */
  async stop(): Promise<void> {
    this.stopped = true;
    const client = this.client;
    this.client = undefined;
    await end(client);
    this.enter("idle");
  }

  private begin(): Promise<Client> {
    const attempt = this.connect(this.client).catch((error) => {
      if (this.client === attempt) this.fail();
      throw error;
    });
    this.client = attempt;
    return attempt;
  }

  private async connect(previous: Promise<Client> | undefined): Promise<Client> {
    await end(previous);
    if (this.stopped) throw new Failure(`${this.folder.name} is no longer open.`);
    this.enter("starting");
    const launch = await this.launch();
    this.launched = JSON.stringify(launch);
    log.info(`Starting ${launch.program} for ${this.folder.uri.fsPath}`);

    const client = new Client(this.folder, launch, () => this.state === state && this.recover());
    const request: Request = (name, params) => client.sendRequest(`cadre/${name}`, params);
    const state = new State(request, this.changed);
    client.onNotification("cadre/didChange", (change) => state.apply(change));
    client.onNotification("cadre/output", (output) => this.output.fire(output));
    await client.start().catch((error) => {
      const message = `Cadre's server, ${launch.program}, did not start: ${messageOf(error)}`;
      throw new Failure(message, REMEDIES);
    });

    await state.load().catch(report);
    if (!client.isRunning()) throw new Failure("Cadre's server ended as it started.", REMEDIES);
    this.enter("running", state);
    return client;
  }

  private recover(): void {
    const now = Date.now();
    this.crashes = [...this.crashes.filter((at) => now - at < CRASH_MEMORY_MS), now];
    if (this.crashes.length <= MOST_CRASHES) {
      this.begin().catch(report);
    } else {
      this.fail();
      report(new Failure("Cadre's server keeps ending. Your agents' work is stored.", REMEDIES));
    }
  }

  private fail(): void {
    this.client = undefined;
    this.enter("failed");
  }

  private enter(phase: Project["phase"], state?: State): void {
    this.phase = phase;
    this.state = state;
    this.changed();
  }
}

async function end(client: Promise<Client> | undefined): Promise<void> {
  await client?.then((client) => client.dispose()).catch((error) => log.warn(messageOf(error)));
}
