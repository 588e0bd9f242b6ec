"""A script that runs a command with the host's abstract sockets out of reach.

They have no path to hide, and a sandbox that shares the host's network would share them too. Linux
can fence them off from 6.12 on. On older kernels the command runs as it is.
"""

import ctypes
import os
import signal
import struct
import sys

CREATE_RULESET, RESTRICT_SELF = 444, 446
PR_SET_NO_NEW_PRIVS = 38
SCOPE_ABSTRACT_UNIX_SOCKET = 1

if sys.platform == "linux" and __name__ == "__main__":
    libc = ctypes.CDLL(None)
    rules = struct.pack("QQQ", 0, 0, SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = libc.syscall(CREATE_RULESET, rules, ctypes.c_size_t(len(rules)), 0)
    if ruleset >= 0:
        libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        libc.syscall(RESTRICT_SELF, ruleset, 0)

    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
