"""A policy as a Seatbelt command line, for macOS."""

from pathlib import Path

from cadre.tools.sandbox.policy import Policy

PROGRAM = "/usr/bin/sandbox-exec"

BASE = """
(version 1)
(deny default)
(allow file-read* file-map-executable process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper")
  (subpath "/dev/fd"))
(allow file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd"))
(allow system-socket (socket-domain AF_UNIX))
"""

NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
"""


def command_line(policy: Policy) -> list[str]:
    """Of the rules that match, the last one wins. Paths are parameters, never profile text."""
    paths: list[Path] = []

    def rule(action: str, match: str, places: list[Path]) -> str:
        first = len(paths)
        paths.extend(places)
        filters = (f'({match} (param "P{number}"))' for number in range(first, len(paths)))
        return f"({action} {' '.join(filters)})" if places else ""

    root, private = policy.root, [policy.scratch.temp, policy.scratch.cache]
    around = [path for path in policy.hidden if root.is_relative_to(path)]
    hidden = [path for path in policy.hidden if path not in around]

    rules = [
        BASE,
        NETWORK if policy.network else "",
        rule("deny file-read-data", "subpath", around),
        rule("allow file-read-data", "subpath", [policy.worktree or root]),
        rule("allow file-write*", "subpath", [*private, root] if policy.writable else private),
        rule("allow network-bind network-inbound network-outbound", "subpath", private),
        rule("deny file-write*", "subpath", [*policy.protected, *hidden]),
        rule("deny file-read-data", "subpath", hidden),
        rule("deny file-write-unlink", "literal", [root, *policy.pinned()]),
    ]
    parameters = [f"-DP{number}={path}" for number, path in enumerate(paths)]
    return [PROGRAM, "-p", "\n".join(filter(None, rules)), *parameters, "--"]
