// The shell of a webview. It may load the extension's own bundle and nothing else.

import { Uri, type Webview } from "vscode";

export function loadPage(webview: Webview, extension: Uri, name: string): void {
  const dist = Uri.joinPath(extension, "dist");
  const address = (suffix: string) => webview.asWebviewUri(Uri.joinPath(dist, name + suffix));
  const nonce = crypto.randomUUID();
  const policy = [
    "default-src 'none'",
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
    `script-src 'nonce-${nonce}'`,
    "form-action 'none'",
    "base-uri 'none'",
  ];
  webview.options = { enableScripts: true, localResourceRoots: [dist] };
  webview.html = `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <link rel="stylesheet" href="${address(".css")}">
  </head>
  <body><script nonce="${nonce}" src="${address(".js")}"></script></body>
</html>`;
}
