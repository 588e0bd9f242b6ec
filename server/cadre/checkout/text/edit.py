"""Changes a file's text and keeps its BOM, its line ends and every byte outside the change."""

from bisect import bisect_left
from codecs import BOM_UTF8
from itertools import accumulate

from cadre.checkout.text.encoding import is_utf8, with_newlines
from cadre.checkout.text.lines import differences
from cadre.errors import Code, Refusal


def rewrite(file: str, content: bytes, text: str) -> bytes:
    """New text for a whole file, in the file's style."""
    if not is_utf8(content):
        raise _not_utf8(file, "write would damage it. Use edit")
    bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
    old, new = content.removeprefix(bom), text.encode().removeprefix(bom)
    return bom + (new if b"\r\n" in new else _with_line_ends(old, new, _line_end(old, 0)))


def replace(file: str, content: bytes, old: str, new: str, everywhere: bool) -> tuple[bytes, int]:
    """The edited content and the number of matches. `old` matches either kind of line end."""
    if not (old + new).isascii() and not is_utf8(content):
        raise _not_utf8(file, "only ASCII text can be matched or put in it. Edit around the rest")

    wanted, replacement = with_newlines(old.encode()), with_newlines(new.encode())
    plain = with_newlines(content)
    gaps = plain.split(wanted)
    count = len(gaps) - 1
    if count == 0:
        message = f"old_string is not in {file}. Read the file, and copy the text exactly."
        raise Refusal(Code.INVALID_PARAMS, message)
    if not everywhere and plain.find(wanted) != plain.rfind(wanted):
        raise Refusal(
            Code.INVALID_PARAMS,
            f"old_string matches {max(count, 2)} places in {file}. "
            "Add surrounding lines to make it unique, or set replace_all.",
        )
    if len(plain) == len(content):
        return replacement.join(gaps), count

    returns = list(accumulate(len(part) + 1 for part in content.split(b"\r\n")[:-1]))
    pieces, done, at = [], 0, 0
    for gap in gaps[:-1]:
        edges = (at + len(gap), at := at + len(gap) + len(wanted))
        start, end = (edge + bisect_left(returns, edge + 1) for edge in edges)
        styled = replacement
        if b"\n" in replacement:
            styled = _with_line_ends(content[start:end], replacement, _line_end(content, start))
        pieces += [content[done:start], styled]
        done = end
    return b"".join([*pieces, content[done:]]), count


def _line_end(content: bytes, at: int) -> bytes:
    """That of the line at this offset, or of the one before if it has none."""
    end = content.find(b"\n", at)
    end = content.rfind(b"\n") if end < 0 else end
    return b"\r\n" if end > 0 and content[end - 1 : end] == b"\r" else b"\n"


def _with_line_ends(old: bytes, new: bytes, usual: bytes) -> bytes:
    """Each line of `new` ends like the line of `old` that it keeps or replaces."""
    if old.count(b"\r\n") in (0, old.count(b"\n")):
        return new.replace(b"\n", usual)

    *old_lines, _ = old.split(b"\n")
    *lines, last = new.split(b"\n")
    ends = [b"\r\n" if line.endswith(b"\r") else b"\n" for line in old_lines]
    for hunk in reversed(differences([line.removesuffix(b"\r") for line in old_lines], lines)):
        models = ends[hunk.start : hunk.end] or [ends[max(hunk.start - 1, 0)]]
        count = hunk.new_end - hunk.new_start
        ends[hunk.start : hunk.end] = (models + models[-1:] * count)[:count]
    return b"".join(line + end for line, end in zip(lines, ends, strict=True)) + last


def _not_utf8(file: str, consequence: str) -> Refusal:
    return Refusal(Code.INVALID_PARAMS, f"{file} is not UTF-8, so {consequence}.")
