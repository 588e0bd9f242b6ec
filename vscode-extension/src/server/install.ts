// Installs the wheel that the extension carries into the extension's own storage.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { CancellationError, type ExtensionContext, ProgressLocation, Uri, window } from "vscode";
import { Failure, log, messageOf } from "../log";

const UVS = ["uv", join(homedir(), ".local", "bin", "uv")];
const PYTHONS = ["python3", "python", "py", ...[14, 13, 12, 11].map((minor) => `python3.${minor}`)];
const IS_NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))";
const GET_UV = Uri.parse("https://docs.astral.sh/uv/getting-started/installation/");

/** Written when an install is whole, and again at each use. */
const STAMP = "last-used";
const KEEP_UNUSED_MS = 30 * 24 * 3600 * 1000;

type Run = (program: string, ...args: string[]) => Promise<unknown>;

/** Returns the path of `cadre`. Each install has a new folder, so that windows cannot collide. */
export async function installed(context: ExtensionContext, extras: string): Promise<string> {
  const carried = context.asAbsolutePath("dist/wheel");
  const wheel = join(carried, (await readdir(carried)).find((name) => name.endsWith(".whl")) ?? "");
  const hash = createHash("sha256")
    .update(await readFile(wheel))
    .update(extras);
  const storage = join(context.globalStorageUri.fsPath, "servers");
  const prefix = join(storage, `${hash.digest("hex").slice(0, 12)}-`);

  await mkdir(storage, { recursive: true });
  const folders = (await readdir(storage)).map((name) => join(storage, name));
  const folder =
    folders.find((folder) => folder.startsWith(prefix) && isWhole(folder)) ??
    (await installWithProgress(wheel + extras, await mkdtemp(prefix), storage));

  await writeFile(join(folder, STAMP), "");
  for (const other of folders) removeIfUnused(other).catch((error) => log.warn(messageOf(error)));
  return program(folder, "cadre");
}

function program(folder: string, name: string): string {
  return process.platform === "win32"
    ? join(folder, "Scripts", `${name}.exe`)
    : join(folder, "bin", name);
}

/** Its Python is a link, which breaks when the system's is upgraded. */
function isWhole(folder: string): boolean {
  return existsSync(join(folder, STAMP)) && existsSync(program(folder, "python"));
}

/** Another window may still run the server of an older extension. */
async function removeIfUnused(folder: string): Promise<void> {
  const { mtimeMs } = await stat(join(folder, STAMP)).catch(() => stat(folder));
  if (Date.now() - mtimeMs > KEEP_UNUSED_MS) await rm(folder, { recursive: true, force: true });
}

function installWithProgress(wheel: string, folder: string, cwd: string): Thenable<string> {
  const title = "Installing Cadre's server";
  const options = { title, location: ProgressLocation.Notification, cancellable: true };
  return window.withProgress(options, async (progress, token) => {
    const abort = new AbortController();
    token.onCancellationRequested(() => abort.abort());

    // Not in the workspace, whose files could choose the Python or the package index.
    const run: Run = (program, ...args) => {
      log.info([program, ...args].join(" "));
      return promisify(execFile)(program, args, { cwd, signal: abort.signal });
    };
    try {
      await install(wheel, folder, run, (message) => progress.report({ message }));
      return folder;
    } catch (error) {
      await rm(folder, { recursive: true, force: true });
      throw token.isCancellationRequested ? new CancellationError() : error;
    }
  });
}

/** pip is tried even after uv, which does not read pip's settings for an index or a proxy. */
async function install(wheel: string, folder: string, run: Run, say: (step: string) => void) {
  const python = program(folder, "python");
  const ways = [
    async () => {
      const uv = await firstThatRuns(UVS, run, "--version");
      if (!uv) return false;
      say("fetching its libraries with uv…");
      await run(uv, "venv", "--no-project", "--python", ">=3.11", folder);
      return run(uv, "pip", "install", "--compile-bytecode", "--python", python, wheel);
    },
    async () => {
      const base = await firstThatRuns(PYTHONS, run, "-c", IS_NEW_ENOUGH);
      if (!base) return false;
      say("fetching its libraries with pip…");
      await run(base, "-m", "venv", "--clear", folder);
      return run(python, "-m", "pip", "install", "--no-input", "--quiet", wheel);
    },
  ];

  let cause: string | undefined;
  for (const way of ways) {
    try {
      if (await way()) return;
    } catch (error) {
      const { stdout = "", stderr = "" } = error as { stdout?: string; stderr?: string };
      log.error(`${messageOf(error)}${stdout}`);
      cause = (stderr.trim() || stdout.trim() || messageOf(error)).replace(/\s+/g, " ").slice(-400);
    }
  }
  throw cause
    ? new Failure(`Cadre's server could not be installed: ${cause}`, {
        "Try Again": ["cadre.restartServer"],
        "Show Log": ["cadre.showLog"],
      })
    : new Failure("Cadre needs uv, or Python 3.11 or newer. Install either one, then try again.", {
        "Get uv": ["vscode.open", GET_UV],
        "Try Again": ["cadre.restartServer"],
      });
}

async function firstThatRuns(programs: string[], run: Run, ...args: string[]) {
  for (const program of programs) {
    if (await run(program, ...args).catch(() => false)) return program;
  }
  return undefined;
}
