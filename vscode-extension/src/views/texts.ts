// Read-only documents for the diff and merge editors, and for results that were cut.

import { type Disposable, type TextDocumentContentProvider, Uri, workspace } from "vscode";

const SCHEME = "cadre";

export class Texts implements TextDocumentContentProvider, Disposable {
  private readonly texts = new Map<string, () => string | Promise<string>>();
  private readonly registration = workspace.registerTextDocumentContentProvider(SCHEME, this);

  /** The path gives the document its name and its language. */
  uri(path: string, text: () => string | Promise<string>): Uri {
    const query = crypto.randomUUID();
    this.texts.set(query, text);
    return Uri.from({ scheme: SCHEME, path: `/${path}`, query });
  }

  provideTextDocumentContent({ query }: Uri): string | Promise<string> {
    return this.texts.get(query)?.() ?? "This text was not kept. Open it again from Cadre's views.";
  }

  dispose(): void {
    this.registration.dispose();
  }
}
