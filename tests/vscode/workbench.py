"""Real VS Code (code-server) with the packaged extension, in Chromium, driven as a user would."""

import asyncio
import json
import re
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import psutil
from playwright.async_api import TimeoutError as Timeout
from playwright.async_api import async_playwright, expect

from tests.support.editor import CADRE

REPOSITORY = Path(__file__).parents[2]
EXTENSION = REPOSITORY / "vscode-extension"
TOOLS = REPOSITORY / ".tools" / "code-server"
CODE_SERVER = [TOOLS / "bin" / "node", TOOLS / "share/code-server/out/node/entry.js"]
PATIENCE_MS = 60_000

FLAGS = "--disable-telemetry --disable-update-check --disable-proxy --auth none"
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.cursorBlinking": "solid",
    "extensions.autoCheckUpdates": False,
    "git.enabled": False,
    "json.schemaDownload.enable": False,
    "files.autoSave": "off",
    "remote.autoForwardPorts": False,
    "security.workspace.trust.enabled": False,
    "security.workspace.trust.startupPrompt": "never",
    "telemetry.telemetryLevel": "off",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
    "workbench.tips.enabled": False,
}

CLICK_IF_SHOWN = "row => row.checkVisibility() && (row.click(), true)"

expect.set_options(timeout=PATIENCE_MS)


def missing_program():
    if not CODE_SERVER[1].exists():
        return (
            "code-server: micromamba create -p $PWD/.tools/code-server -c conda-forge code-server"
        )
    return next((f"{name} on PATH" for name in ("chromium", "npm") if not shutil.which(name)), None)


def install_extension(folder):
    """Builds the .vsix and installs it. Returns the folder of extensions."""
    if not (EXTENSION / "node_modules").exists():
        subprocess.run(["npm", "ci"], cwd=EXTENSION, check=True)
    subprocess.run(["npm", "run", "package"], cwd=EXTENSION, check=True, stdout=subprocess.DEVNULL)
    extensions = folder / "extensions"
    install = ["--extensions-dir", extensions, "--install-extension", EXTENSION / "cadre.vsix"]
    environment = {"HOME": str(folder), "EXTENSIONS_GALLERY": "{}"}
    subprocess.run([*CODE_SERVER, *install], env=environment, check=True, capture_output=True)
    return extensions


@asynccontextmanager
async def workbench_on(machine, extensions, settings=None, server=CADRE, workspace=None):
    """With `server=None`, the extension installs the one that it carries."""
    data = machine.home / "vscode"
    for scope, values in (
        ("User", SETTINGS | (settings or {})),
        ("Machine", {"cadre.serverPath": str(server)} if server else {}),
    ):
        (data / scope).mkdir(parents=True)
        (data / scope / "settings.json").write_text(json.dumps(values))

    process = await asyncio.create_subprocess_exec(
        *CODE_SERVER,
        *FLAGS.split(),
        *("--bind-addr", "127.0.0.1:0", "--user-data-dir", data, "--extensions-dir", extensions),
        env=machine.environment | {"EXTENSIONS_GALLERY": "{}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    top = psutil.Process(process.pid)
    try:
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(
                executable_path=shutil.which("chromium"),
                args=["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            )
            page = await browser.new_page(viewport={"width": 1400, "height": 860})
            page.set_default_timeout(PATIENCE_MS)
            await process.stdout.readuntil(b"listening on ")
            address = (await process.stdout.readline()).decode().strip()
            place = {"workspace": workspace} if workspace else {"folder": machine.root}
            await page.goto(f"{address}?{urlencode(place).replace('+', '%20')}")
            workbench = Workbench(page, top, data)
            try:
                await expect(workbench.status).to_be_visible()
                yield workbench
            finally:
                await page.screenshot(path=machine.home / "last.png")
    finally:
        for each in [*top.children(recursive=True), top]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        await process.communicate()


class Workbench:
    def __init__(self, page, process, data):
        self.page, self.data = page, data
        self._process = process
        self.status = page.locator('[id="cadre.cadre.cadre"]')
        self.box = page.locator(".quick-input-widget")
        self._input = self.box.locator(".quick-input-box input")
        self.dialog = page.locator(".monaco-dialog-box")
        self.editor = page.locator(".editor-group-container.active")
        self.conversation = self._webview('[src*="purpose=webviewView"]')
        self.graph = self._webview(':not([src*="purpose=webviewView"])')

    def servers(self):
        found = []
        for child in self._process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] if child.cmdline()[-1:] == ["serve"] else []
        return found

    def view(self, name):
        return self.page.locator(".pane", has=self.page.locator(f'h3.title:text-is("{name}")'))

    def row(self, view, label):
        name = self.page.locator(".label-name", has_text=re.compile(f"^{re.escape(label)}$"))
        return self.view(view).locator(".monaco-list-row", has=name)

    def toast(self, text):
        return self.page.locator(".notification-toast", has_text=text)

    def problem(self, text):
        return self.page.locator(".markers-panel .monaco-list-row", has_text=text)

    async def run(self, command):
        await self._from_palette(f">{command}", command)

    async def open(self, path):
        await self._from_palette(path, Path(path).name)
        await expect(self.editor.locator(".tab.active")).to_contain_text(Path(path).name)
        await expect(self.editor.locator(".monaco-editor.focused")).to_be_visible()

    def choice(self, label):
        name = self.page.locator(".label-name", has_text=re.compile(f"^\\s*{re.escape(label)}…?$"))
        return self.box.locator(".monaco-list-row", has=name).first

    async def pick(self, title, label):
        await self.asked(title)
        await self.choice(label).click()

    async def asked(self, title):
        await expect(self.box.locator(".quick-input-title:visible")).to_contain_text(title)

    async def type(self, title, text):
        await self.asked(title)
        await self._input.fill(text)

    async def answer(self, title, text):
        await self.type(title, text)
        await self._input.press("Enter")

    async def delegate(self, prompt):
        await self.run("Cadre: Delegate a Task")
        await self.answer("Delegate a Task", prompt)

    async def say(self, text, key="Enter"):
        """Writes in the conversation."""
        box = self.conversation.get_by_role("textbox")
        await box.fill(text)
        await box.press(key)
        await expect(box).to_have_value("")

    async def chat(self, text):
        await self.run("Cadre: New Chat")
        await expect(self.conversation.locator(".blank")).to_be_visible()
        await self.say(text)

    async def act(self, row, action):
        """Presses one of a row's inline buttons."""
        await row.hover()
        await row.get_by_role("button", name=action).click()

    async def menu(self, row, action):
        """Chooses from a row's context menu, which heeds no click in its first moments."""
        await row.click(button="right")
        await self.page.get_by_role("menuitem", name=action).hover()
        await self.page.keyboard.press("Enter")

    async def tooltip(self, place, text):
        """A tooltip closes when its row is drawn again, so this may take several tries."""
        tooltip = self.page.locator(".monaco-hover", has_text=text)
        for _ in range(PATIENCE_MS // 3000):
            await self.page.mouse.move(0, 0)
            await place.hover()
            with suppress(Timeout):
                await tooltip.wait_for(timeout=3000)
                return tooltip
        raise AssertionError(f"No tooltip says {text}.")

    async def press(self, place, button):
        await place.get_by_role("button", name=button, exact=True).click()

    async def quick_fix(self, title):
        await self.run("Quick Fix...")
        await self.page.locator(".action-widget .monaco-list-row", has_text=title).wait_for()
        focused = self.page.locator(".action-widget .monaco-list-row.focused")
        while title not in await focused.inner_text():
            await self.page.keyboard.press("ArrowDown")
        await self.page.keyboard.press("Enter")

    async def _from_palette(self, text, label):
        """The palette closes if a view that is still opening takes the focus."""
        for _ in range(PATIENCE_MS // 3000):
            with suppress(Timeout):
                await self.page.keyboard.press("F1")
                await self._input.fill(text, timeout=3000)
                await self.choice(label).wait_for(timeout=3000)
                if await self.choice(label).evaluate(CLICK_IF_SHOWN, timeout=3000):
                    return
        raise AssertionError(f"The palette does not offer {label}.")

    def _webview(self, which):
        return self.page.frame_locator(f"iframe.webview{which}").frame_locator("#active-frame")
