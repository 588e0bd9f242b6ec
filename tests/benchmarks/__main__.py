"""Runs every benchmark, or those that are named: `python -m tests.benchmarks [NAME...]`."""

import subprocess
import sys

NAMES = ("interfaces", "delegation", "workflows", "checkout", "vscode")

for name in sys.argv[1:] or NAMES:
    print(f"\n{name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}"], check=True)
