"""Decodes a text file's bytes."""

from __future__ import annotations

import re

from fastak._checks import warn

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Only Windows's code pages: among all encodings, a few accents fit some rare one by chance.
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]")
# A file is binary if more than this many characters, and this share, of its start are control
# characters. All three are untuned: random bytes have 8%, and text has only a stray one.
_MAX_CONTROLS, _MAX_CONTROL_SHARE, _START = 8, 0.02, 2**16
_ADVICE = 'Save it as UTF-8, or pass read_options={"encoding": ...}.'


def decode(data: bytes, encoding: str | None, name: str, advice: str = _ADVICE) -> str:
    """Decode a file, and give it Unix line ends. Warn if its code page had to be guessed.

    Args:
        encoding: The user's choice, or None to detect it.
        name: What messages call the file.
        advice: The sentence of those messages that says how to set the encoding.
    """
    chosen = encoding or _detect(data)
    is_guess = encoding is None and chosen in _CODE_PAGES and not data.isascii()
    if is_guess:
        _refuse_damaged_utf8(data, name, advice)
    try:
        text = data.decode(chosen).lstrip("\N{ZERO WIDTH NO-BREAK SPACE}")
    except UnicodeDecodeError as error:
        raise _undecodable(error, chosen, name, advice) from None
    start = text[:_START]
    if len(_CONTROL.findall(start)) > max(_MAX_CONTROLS, _MAX_CONTROL_SHARE * len(start)):
        raise ValueError(f"{name} is not a text file. Save it as CSV, xlsx or Parquet.")
    if is_guess and (found := _NON_ASCII.search(text)):
        sample = text[max(found.start() - 15, 0) : found.start() + 25]
        warn(
            f"{name} is not UTF-8. Its code page is guessed to be {chosen}, which gives "
            f"{sample!r}. If that is wrong: {advice}"
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
    return text.replace("\0", "").removesuffix("\x1a")


def _detect(data: bytes) -> str:
    """Detect the most likely encoding. chardet names none for ASCII that is padded with NUL."""
    import chardet

    # By default chardet reads only the start, and calls a file ASCII if its first accent is later.
    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False
    )
    return found["encoding"] or "utf-8"


def _refuse_damaged_utf8(data: bytes, name: str, advice: str) -> None:
    """Raise for UTF-8 with a few bad bytes, as any code page would garble all its good ones."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        text = data.decode(errors="replace")
        bad = text.count("\N{REPLACEMENT CHARACTER}")
        good = len(text) - len(text.encode("ascii", "ignore")) - bad
        if good > 2 * bad:
            raise _undecodable(error, "utf-8", name, advice) from None


def _undecodable(error: UnicodeDecodeError, encoding: str, name: str, advice: str) -> ValueError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return ValueError(
        f"{name} is read as {encoding.upper()}, but line {line} has bytes that are not: "
        f"{error.object[error.start : error.end]!r}. {advice}"
    )
