"""Shows a change as a patch that `git apply` takes."""

import json
import stat
import zlib
from base64 import b85encode
from io import BytesIO
from string import ascii_lowercase, ascii_uppercase

from cadre.checkout.disk import Version, content_of
from cadre.checkout.git import blob_id
from cadre.checkout.text.encoding import is_binary, is_utf8
from cadre.checkout.text.lines import Hunk, differences

CONTEXT = 3
LARGEST_LITERAL = 2**20
LENGTHS = ascii_uppercase + ascii_lowercase


def count_lines(before: Version | None, after: Version | None) -> tuple[int, int]:
    """How many were added, and how many removed."""
    hunks = differences(*_lines(before, after)) if _can_show(before, after) else []
    return sum(h.new_end - h.new_start for h in hunks), sum(h.end - h.start for h in hunks)


def patch(file: str, before: Version | None, after: Version | None) -> str:
    old_name, new_name = _quoted(f"a/{file}"), _quoted(f"b/{file}")
    header = f"diff --git {old_name} {new_name}\n"
    if before is None:
        header, old_name = f"{header}new file mode {_mode(after)}\n", "/dev/null"
    elif after is None:
        header, new_name = f"{header}deleted file mode {_mode(before)}\n", "/dev/null"
    elif _mode(before) != _mode(after):
        header += f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"

    if before and after and before.digest == after.digest:
        return header
    if _can_show(before, after) and is_utf8(body := _body(*_lines(before, after))):
        return f"{header}--- {old_name}\n+++ {new_name}\n{body.decode()}" if body else header
    if any(v.content is None or len(v.content) > LARGEST_LITERAL for v in (before, after) if v):
        return f"{header}Binary files {old_name} and {new_name} differ\n"
    ids = "..".join(blob_id(content_of(v)) if v else "0" * 40 for v in (before, after))
    return f"{header}index {ids}\nGIT binary patch\n{_literal(content_of(after))}\n"


def _literal(content: bytes) -> str:
    packed, lines = zlib.compress(content), [f"literal {len(content)}\n"]
    for at in range(0, len(packed), len(LENGTHS)):
        piece = packed[at : at + len(LENGTHS)]
        lines.append(f"{LENGTHS[len(piece) - 1]}{b85encode(piece, pad=True).decode()}\n")
    return "".join(lines)


def _body(old: list[bytes], new: list[bytes]) -> bytes:
    groups: list[list[Hunk]] = []
    for hunk in differences(old, new):
        if groups and hunk.start - groups[-1][-1].end <= 2 * CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return b"".join(_section(old, new, group) for group in groups)


def _section(old: list[bytes], new: list[bytes], hunks: list[Hunk]) -> bytes:
    lead, trail = min(CONTEXT, hunks[0].start), min(CONTEXT, len(old) - hunks[-1].end)
    lines, done = [], hunks[0].start - lead
    for hunk in hunks:
        lines += [b" " + line for line in old[done : hunk.start]]
        lines += [b"-" + line for line in old[hunk.start : hunk.end]]
        lines += [b"+" + line for line in new[hunk.new_start : hunk.new_end]]
        done = hunk.end
    lines += [b" " + line for line in old[done : done + trail]]

    was = _range(hunks[0].start - lead, hunks[-1].end + trail)
    now = _range(hunks[0].new_start - lead, hunks[-1].new_end + trail)
    unended = b"\n\\ No newline at end of file\n"
    ended = (line if line.endswith(b"\n") else line + unended for line in lines)
    return b"@@ -%s +%s @@\n" % (was, now) + b"".join(ended)


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _lines(before: Version | None, after: Version | None) -> tuple[list[bytes], list[bytes]]:
    """Unlike editors, git does not end a line at a lone carriage return."""
    return BytesIO(content_of(before)).readlines(), BytesIO(content_of(after)).readlines()


def _can_show(*versions: Version | None) -> bool:
    return all(v.content is not None and not is_binary(v.content) for v in versions if v)


def _mode(version: Version | None) -> str:
    mode = version.mode if version else 0
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"


def _quoted(name: str) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    return name if quoted[1:-1] == name else quoted
