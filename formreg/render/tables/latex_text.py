"""Text that pdflatex sets as it is written, with no package."""

from __future__ import annotations

import re
import unicodedata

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


def escaped(text: str) -> str:
    """The text with a command in place of each character that LaTeX would misread or lacks."""
    letters = re.findall(".[\u0300-\u036f]*", unicodedata.normalize("NFC", text))
    text = re.sub(r"-(?=-)", "-{}", "".join(map(_letter, letters)))
    text = text.replace(r" \textasciitilde{} ", r" $\sim$ ")  # a formula's tilde is no accent
    return "{}" + text if text.lstrip().startswith(("[", "*")) else text  # else `\\` reads them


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
