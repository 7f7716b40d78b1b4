"""From a text file's bytes to UTF-8 with one kind of line end."""

from __future__ import annotations

import codecs
import itertools
import re

from fastak._checks import warn

# UTF-32's little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Among all encodings, a few accents fit some rare one by chance.
_CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949, 950)] + ["gb18030"]
_FOREIGN = re.compile(rb"[\x80-\xff][^\n,;\t]*")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")
_WESTERN_MISFIT = re.compile(
    r"[^\x00-\x7f]{4}|[A-Za-z][¡-¬®-³µ-¿×÷¼½¾ˆ˜†‡‰ƒ]+[a-z]|[a-z][À-Þ]|[ðþýÐÞÝ]"  # noqa: RUF001
    r"|(?<![A-Za-z])[^\x00-\x7f]{2,}(?![A-Za-z])"
)
_SAMPLE = 2**16
_ADVICE = 'Save it as UTF-8, or pass read_options={"encoding": ...}.'


def as_utf8(data: bytes, encoding: str | None, name: str) -> bytes:
    encoding = encoding or _declared(data)
    if encoding or not data.isascii():
        data = _decode(data, encoding, name).lstrip("\N{ZERO WIDTH NO-BREAK SPACE}").encode()
    if len(_CONTROL.findall(data[:_SAMPLE])) > max(8, min(len(data), _SAMPLE) / 50):
        raise ValueError(f"{name} is not a text file. Save it as CSV, xlsx or Parquet.")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # Fixed-width exports pad with NUL, at which pandas would cut a cell, and DOS ends with Ctrl-Z.
    data = data.replace(b"\0", b"").removesuffix(b"\x1a")
    return data if data.endswith(b"\n") else data + b"\n"


def _declared(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[:_SAMPLE:2].count(0), data[1:_SAMPLE:2].count(0)
    if max(even, odd) > max(4 * min(even, odd), min(len(data), _SAMPLE) / 20):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decode(data: bytes, encoding: str | None, name: str) -> str:
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding is None and not _is_mostly_utf8(data):
            return _decode(data, _code_page(data, name), name)
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name} is read as {encoding or 'UTF-8'}, but line {line} has bytes that are not: "
            f"{error.object[error.start : error.end]!r}. {_ADVICE}"
        ) from None


def _is_mostly_utf8(data: bytes) -> bool:
    text = data.decode(errors="replace")
    wrong = text.count("\N{REPLACEMENT CHARACTER}")
    return len(text) - len(text.encode("ascii", "ignore")) - wrong > 2 * wrong


def _code_page(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # Only the cells with such bytes say anything, and digits would drown them.
    spans = (found.span() for found in itertools.islice(_FOREIGN.finditer(data), 2000))
    cells = (re.split(rb"[\n,;\t]", data[max(a - 40, 0) : a])[-1] + data[a:b] for a, b in spans)
    sample = b" ".join(dict.fromkeys(cells))
    western = sample.decode("cp1252", errors="replace")
    accents = sum(byte > 127 for byte in sample)
    fits = "\N{REPLACEMENT CHARACTER}" not in western and not _WESTERN_MISFIT.search(western)
    if fits and accents < 100:
        return "cp1252"  # too little for statistics, and by far the most common
    matches = from_bytes(sample, cp_isolation=_CODE_PAGES, preemptive_behaviour=False)
    if (best := matches.best()) is None:
        if fits:
            return "cp1252"
        raise ValueError(f"{name} is not in UTF-8 or a code page that can be told. {_ADVICE}")
    for other in matches:
        if "cp1252" in other.could_be_from_charset and (
            other is best or (fits and other.coherence >= best.coherence - 0.1)
        ):
            return "cp1252"
    if accents < 100:
        warn(
            f"{name} is not UTF-8 and has little text to tell its encoding by. It is read as "
            f"{best.encoding}, which gives {str(best)[:40]!r}. If that is wrong: {_ADVICE}"
        )
    return best.encoding
