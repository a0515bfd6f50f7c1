"""Text that pdflatex sets as it is written, with no package, and the room that it takes."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

BREAK = "\N{ZERO WIDTH SPACE}"  # a line may end here
TIE = "\N{NO-BREAK SPACE}"  # and may not here
SPECIALS = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "\N{EM SPACE}": r"\quad{}",
    TIE: "~",
    BREAK: r"\allowbreak{}",
    "\N{THIN SPACE}": r"\,",
    "\N{NARROW NO-BREAK SPACE}": r"\,",
}
SYMBOLS = {
    "×": r"\times",
    "−": "-",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∞": r"\infty",
    "√": r"\surd",
    "∑": r"\Sigma",
    "∆": r"\Delta",
    "∈": r"\in",
    "⋅": r"\cdot",
    "′": "'",
    "″": "''",
}
# pdflatex has Greek letters only as mathematics, under their names. Those that look like Latin
# letters have no name.
GREEK = (
    {c: "\\" + unicodedata.name(c).split()[-1].lower() for c in "αβγδεζηθικμνξπρστυφχψω"}
    | {c: "\\" + unicodedata.name(c).split()[-1].title() for c in "ΓΔΘΞΠΣΥΦΨΩ"}
    | {c: rf"\mathrm{{{x}}}" for c, x in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)}
    | {"λ": r"\lambda", "Λ": r"\Lambda", "ο": "o", "ς": r"\varsigma", "ϑ": r"\vartheta"}
    | {"ϕ": r"\phi", "ϵ": r"\epsilon", "ϖ": r"\varpi", "ϱ": r"\varrho"}
)
ACCENTS = {  # each combining mark's command in text, and in mathematics
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030c": ("v", "check"),
}
DOTLESS = {"i": r"\i", "j": r"\j"}
ONLY_IN_T1 = set("ąĄęĘįĮųŲǫǪðÐþÞđĐŋŊ«»‹›‚„")  # LaTeX's default font encoding lacks these
SCRIPTS = {"<sub>": "textsubscript", "<super>": "textsuperscript"}
LAST_KNOWN_LETTER = "ž"  # LaTeX itself reads the accented letters up to this one
LETTER = re.compile(".[\u0300-\u036f]*")
# Computer Modern's widths in ems, rounded up. Most other fonts for text are narrower.
WIDTHS = {
    char: ems
    for ems, chars in {
        0: BREAK,
        0.29: "il.,:;![]|",
        0.34: " fj-" + TIE,
        0.4: "rstI()_",
        0.45: "cez",
        0.5: "0123456789ago/*{}?^\\",
        0.56: "bdhknpquvxyJS$\"'`",
        0.7: "EFLPZ",
        0.79: "wABCDGHKNOQRTUVXY+=<>&@~×−",
        0.84: "m%#",
    }.items()
    for char in chars
}
WIDEST, AFTER_STOP = 1.05, 0.12  # any other character, and what TeX adds to a space after a stop


def escaped(text: str) -> str:
    """The text with a command in place of each character that LaTeX would misread or lacks."""
    letters = LETTER.findall(unicodedata.normalize("NFC", text))
    text = re.sub(r"-(?=-)", "-{}", "".join(map(_letter, letters)))
    text = text.replace(r" \textasciitilde{} ", r" $\sim$ ")  # a formula's tilde is no accent
    return "{}" + text if text.lstrip().startswith(("[", "*")) else text  # else `\\` reads them


@lru_cache(maxsize=4096)
def width(text: str) -> float:
    """The most ems that the text takes on one line."""
    letters = LETTER.findall(unicodedata.normalize("NFD", text))
    stops = len(re.findall(r"[.,:;?!][)\]']* ", text))
    return sum(WIDTHS.get(letter[0], WIDEST) for letter in letters) + AFTER_STOP * stops


def breakable(text: str, room: float) -> str:
    """The text, with places to break each word wider than `room`, at its signs if it can."""

    def piece(part: str) -> str:
        return part if width(part) <= room else BREAK.join(LETTER.findall(part))

    def word(whole: str) -> str:
        parts = re.split(r"(?<=[_.,:/(\[=+*-])(?=[^\d\u0300-\u036f])", whole)
        return whole if width(whole) <= room else BREAK.join(map(piece, parts))

    return " ".join(map(word, text.split(" ")))


def wrapped(text: str, room: float) -> list[str]:
    """The lines that the text takes in `room` ems. Joined, they are the text."""
    lines = [""]
    for part in re.split(f"(?<= )|{BREAK}", breakable(text, room)):
        if lines[-1] and width(lines[-1] + part.rstrip(" ")) > room:
            lines.append("")
        lines[-1] += part
    return lines


def _letter(letter: str) -> str:
    """One character, with any accents on it."""
    if letter in SPECIALS:
        return SPECIALS[letter]
    if letter in SYMBOLS:
        return f"${SYMBOLS[letter]}$"
    if letter in ONLY_IN_T1:
        return rf"{{\fontencoding{{T1}}\selectfont {letter}}}"
    if len(letter) == 1 and letter <= LAST_KNOWN_LETTER:
        return letter
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if marks and not (base.isalpha() and set(marks) <= ACCENTS.keys()):
        return letter if base.isalpha() else _letter(base) + "".join(marks)
    if base in GREEK:
        return f"${_accented(GREEK[base], [ACCENTS[mark][1] for mark in marks])}$"
    if base.isascii() and len(marks) == 1:  # in text, LaTeX would set a second accent askew
        return _accented(DOTLESS.get(base, base), [ACCENTS[marks[0]][0]])
    if script := SCRIPTS.get(unicodedata.decomposition(base).partition(" ")[0]):
        return rf"\{script}{{{escaped(unicodedata.normalize('NFKC', letter))}}}"
    return letter


def _accented(base: str, commands: list[str]) -> str:
    for command in commands:
        base = rf"\{command}{{{base}}}"
    return base
