"""Making log text safe to show and to share."""

import re

# C0 and C1 controls drive a terminal, and the rest reorder or hide text.
_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MASK = "[masked]"
_SECRETS = [
    (
        re.compile(
            r"(?i)((?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key|private[_-]?key|credential|signature"
            r"|(?<![a-z])sig|(?<![a-z])auth)(?:[_-](?:key|id|value))?\\?[\"']?(?: ?[=:] ?)\\?[\"']?)[^\s\"'&,;\\]{6,}"
        ),
        rf"\1{_MASK}",
    ),
    (re.compile(r"(?i)(--[\w-]{0,40}(?:token|secret|password|key)[\"',]{0,2} [\"']?)[^\s\"']{6,}"), rf"\1{_MASK}"),
    (re.compile(r"\b((?:Bearer|Basic|wandb login) )[\w.~+/=-]{12,}"), rf"\1{_MASK}"),
    (re.compile(r"(://[^\s/:@]{0,128}:)[^\s/@]{1,256}(?=@)"), rf"\1{_MASK}"),
    (
        re.compile(
            r"(?<![A-Za-z0-9])(?:hf_(?=[A-Za-z0-9]{16})|(?:gh[pousr]|github_pat|wandb_v1)_|(?:sk|glpat|xox[abprs])-|eyJ|AIza)[\w.-]{16,}"
            r"|\b(?:AKIA|ASIA)[0-9A-Z]{12,}"
        ),
        _MASK,
    ),
]


def printable(text: str) -> str:
    return _CONTROLS.sub(" ", text).replace("\t", " ")


def shareable(text: str) -> str:
    """Printable, with tokens and keys masked."""
    text = printable(text)
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text
