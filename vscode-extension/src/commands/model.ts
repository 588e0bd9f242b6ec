// Choosing a model: the endpoint, its key if it needs one, then one of the models that it lists.

import { ProgressLocation, window } from "vscode";
import { Failure, messageOf, offer } from "../log";
import type { Project } from "../project";
import type { EndpointInfo } from "../protocol";
import type { Launcher } from "../server/launcher";
import { dotted } from "../wording";
import type { Commands, Parts } from "./parts";
import { ask, type Choice, confirm, given, pick } from "./prompts";

const APIS: Choice<string>[] = [
  {
    label: "Chat Completions",
    description: "llama.cpp, vLLM, LM Studio and most others",
    value: "chat",
  },
  { label: "OpenAI Responses", value: "responses" },
  { label: "Anthropic Messages", value: "messages" },
];

export function modelCommands({ launcher, projects }: Parts): Commands {
  return {
    async chooseModel() {
      const model = await projects.withScratch((server) => new Chooser(server, launcher).choose());
      await launcher.setModel(model);
      await projects.reconfigure();
      return model;
    },

    async forgetKeys() {
      await confirm(
        "Forget the keys that Cadre has stored?",
        "You can enter them again.",
        "Forget",
      );
      await launcher.forgetKeys();
      void offer(window.showInformationMessage, "Cadre's stored keys are gone.");
    },
  };
}

class Chooser {
  constructor(
    private readonly server: Project,
    private readonly launcher: Launcher,
  ) {}

  async choose(): Promise<string> {
    const { endpoints, problem } = await busy(this.server.request("workspace/describe", {}));
    if (endpoints.length === 0) {
      throw new Failure(problem ?? "", { "Open Config": ["cadre.openConfig"] });
    }
    const choices: Choice<EndpointInfo | "other">[] = endpoints
      .toSorted((a, b) => Number(a.builtIn && !a.hasKey) - Number(b.builtIn && !b.hasKey))
      .map((value) => ({
        label: value.name,
        description: dotted(value.baseUrl, value.hasKey && "key is set"),
        value,
      }));
    choices.push({ label: "Another endpoint…", description: "local or custom", value: "other" });

    const chosen = await pick("Choose Model", choices, "Where is the model served?");
    const endpoint = chosen === "other" ? await this.addEndpoint(endpoints) : chosen;
    if (endpoint.keyVariable && !endpoint.hasKey) await this.enterKey(endpoint);
    return this.pickModel(endpoint);
  }

  private async pickModel(endpoint: EndpointInfo): Promise<string> {
    const { name, keyVariable } = endpoint;
    const { models, problem } = await busy(
      this.server.request("model/list", { endpoint: name }),
    ).then(
      ({ models }) => ({ models, problem: undefined }),
      (error) => ({ models: [], problem: messageOf(error) }),
    );
    const choices: Choice<() => Promise<string>>[] = [
      ...models.map((model) => ({ label: model.slice(name.length + 1), value: async () => model })),
      {
        label: "Type the model's name…",
        alwaysShow: true,
        value: async () => `${name}/${await ask(`Model at ${name}`)}`,
      },
    ];
    if (keyVariable) {
      const value = () => this.enterKey(endpoint).then(() => this.pickModel(endpoint));
      choices.push({ label: "Enter another key…", alwaysShow: true, value });
    }
    if (problem) void offer(window.showWarningMessage, problem);
    const hint = problem ? "Its models could not be listed" : "Which model?";
    return (await pick(`Choose Model: ${name}`, choices, hint))();
  }

  private async enterKey({ name, baseUrl, keyVariable }: EndpointInfo): Promise<void> {
    await this.launcher.setKey(given(keyVariable), await askKey(name, baseUrl));
    await busy(this.server.reconfigure());
  }

  private async addEndpoint(known: EndpointInfo[]): Promise<EndpointInfo> {
    const baseUrl = await ask("Endpoint's Address", {
      placeHolder: "http://127.0.0.1:8080/v1",
      validateInput: (text) =>
        /^https?:/.test(text) && URL.canParse(text) ? undefined : "Start with http:// or https://",
    });
    const api = await pick("Which API Does It Speak?", APIS);
    const name = nameFor(new URL(baseUrl), known);
    const key = await askKey(name, baseUrl, true);
    const keyVariable = key ? `CADRE_${name.toUpperCase().replaceAll("-", "_")}_KEY` : undefined;

    if (keyVariable) await this.launcher.setKey(keyVariable, key);
    await this.launcher.addEndpoint(name, { api, base_url: baseUrl, api_key_env: keyVariable });
    await busy(this.server.reconfigure());
    return { name, baseUrl, keyVariable, builtIn: false, hasKey: !!key };
  }
}

/** Never the name of another endpoint, whose key would then go to this one. */
function nameFor({ hostname }: URL, known: EndpointInfo[]): string {
  const isLocal = ["localhost", "127.0.0.1", "[::1]"].includes(hostname);
  const stem = isLocal ? "local" : hostname.replace(/\W+/g, "-");
  let name = stem;
  for (let number = 2; known.some((other) => other.name === name); number++) {
    name = `${stem}-${number}`;
  }
  return name;
}

function askKey(name: string, baseUrl: string | undefined, optional = false): Promise<string> {
  return ask(`Key for ${name}`, {
    password: true,
    optional,
    placeHolder: optional ? "Leave it empty if the endpoint needs none" : undefined,
    prompt: `It is kept in VS Code's secret storage, and sent only to ${baseUrl}.`,
  });
}

async function busy<T>(work: Promise<T>): Promise<T> {
  return window.withProgress({ location: ProgressLocation.Window, title: "Cadre" }, () => work);
}
