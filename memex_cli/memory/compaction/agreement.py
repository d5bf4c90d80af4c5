"""Tell whether a message agrees to the reply before it, and so means little without that reply."""

import re

LEANS, ASSENTS, CHOOSES = 1, 2, 3

_SHORT = 160  # Characters.
_ITEM = re.compile(r"^ {0,3}(?:#+ *|\*\*)?(?:[-*•]|(?:\w+ )?(?:\d+|[A-Z])[.):])\** ", re.MULTILINE)
_OFFER = re.compile(
    r"[?？]|\b(?:plan|propos\w+|suggest\w*|recommend\w*|options?|I (?:can|could|would|will))\b"  # noqa: RUF001
    r"|\bI'(?:d|ll)\b",
    re.IGNORECASE,
)
_PLAN = re.compile(r"\b(?:plan|propos\w+|options?|steps)\b", re.IGNORECASE)
_BARE = re.compile(
    r"(?>(?:\W|\d|\b(?:y|yes|yeah|yep|sure|ok|okay|please|go|on|ahead|do|it|that|steps?|options?"
    r"|and|sounds|good|lgtm|proceed)\b)*)",
    re.IGNORECASE,
)
_YES = re.compile(
    r"\W*(?:y|yes|yeah|yep|yup|sure|ok|okay|agreed?|approved?|lgtm|right|correct|perfect|great|good"
    r"|sounds|looks good|go|proceed|do|please do|let'?s|implement|apply|ship|both|all"
    r"|ja|oui|s[ií]|sim|vale|dale|да|ок)\b|\W*(?:好|是|对|可以|行|はい|お願い|네|좋|👍)",
    re.IGNORECASE,
)
_POINTS = re.compile(
    r"(?i:\b(?:steps?|options?|items?|points?|numbers?|phases?|parts?|findings?) +#?(?:\d|[a-e]\b))"
    r"|(?i:\b(?:the|your|that) (?:first|second|third|last|latter|former|plan|proposal)\b)"
    r"|(?i:\bgo ahead\b|\bdo (?:it|that|them|those)\b)|#\d\b|^\W*(?:\d\d?|[A-E])\b(?!\w| [a-z]{4})"
)


def agreement(reply: str, message: str) -> int:
    """Rate a message: 0 if it stands alone, and else how surely it needs the reply.

    It `CHOOSES` among its parts, sets terms or accepts a plan; it `ASSENTS`; or it `LEANS` on it.
    In a language that has no words here, a short answer to a question or a plan still leans on it.
    """
    message = message.strip()
    has_list = len(_ITEM.findall(reply)) >= 2
    offers = bool(_OFFER.search(reply))
    if not (has_list or offers):
        return 0
    if _POINTS.search(message[:_SHORT]) or _YES.match(message):
        is_plan = has_list and _PLAN.search(reply)
        return CHOOSES if is_plan or _POINTS.search(message) or not is_bare(message) else ASSENTS
    is_question = bool(re.search(r"[?？]", reply[-200:]))  # noqa: RUF001
    is_short = len(message) <= _SHORT
    names_item = has_list and re.search(r"(?<!\d)\d(?!\d)", message, re.ASCII)
    return LEANS if is_short and (is_question or names_item or (has_list and offers)) else 0


def is_bare(message: str) -> bool:
    """Whether a message says nothing but yes, and to which of the points."""
    return bool(_BARE.fullmatch(message))
