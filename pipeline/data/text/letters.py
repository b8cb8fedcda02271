"""Reduce text of any script to plain words with single spaces, and tell words from codes."""

import re
import unicodedata
from collections.abc import Collection
from itertools import islice

LONGEST_TEXT = 1_000_000  # characters in one cell
LONGEST_FOLDING = 3  # characters that one may become
# These are words by themselves, as are symbols and Chinese characters.
_TELLING_MARKS = "!?#@%:()"
_FEW_NAMES, _FEW_LONE_WORDS, _SHORTEST_LONE_WORD = 20, 200, 5
_SHORTEST_SENTENCE = 6  # words
_JUDGED, _JUDGED_CHARACTERS = 200, 200
# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese, which put no spaces between words.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{3}")
_CODE = re.compile(r"\S*(\d|\w[@_]\w|://)\S*")


def folding(character: str) -> str:
    """Give what one character becomes. No neighbour matters, so that ONNX can look it up."""
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(map(_spaced, parts))[:LONGEST_FOLDING]


def _spaced(character: str) -> str:
    kind = unicodedata.category(character)
    if character in "'’":
        return "'"
    is_ideograph = kind == "Lo" and unicodedata.name(character, "").startswith("CJK")
    if is_ideograph or kind[0] == "S" or character in _TELLING_MARKS:
        return f" {character} "
    return character if kind[0] in "LMN" else "" if kind == "Cf" else " "


class _Foldings(dict[int, str]):
    """This is a table for `str.translate` that fills as characters turn up."""

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, folding(chr(code)))


_FOLDINGS = _Foldings()


def folded(text: str) -> str:
    """Give a text's words in lower case, with one space between each two."""
    return " ".join(text.translate(_FOLDINGS).split())


def are_worded(texts: Collection[str], are_unrepeated: bool = False) -> bool:
    """Tell whether these different texts are sentences, names or titles, and not codes.

    A few categories are better learned whole, and so are several dozen that have one word each.
    But a few sentences of which no row repeats any are the start of free text.
    """
    if len(texts) <= _FEW_NAMES:
        return are_unrepeated and bool(texts) and 2 * sum(map(_is_sentence, texts)) > len(texts)
    some = [text[:_JUDGED_CHARACTERS] for text in islice(texts, 0, None, len(texts) // _JUDGED + 1)]
    lone_words_count = len(texts) > _FEW_LONE_WORDS
    return 2 * sum(_has_words(text, lone_words_count) for text in some) >= len(some)


def _is_sentence(text: str) -> bool:
    text = text[:_JUDGED_CHARACTERS]
    count = len(text.split()) + len(_UNSPACED.findall(text))
    return count >= _SHORTEST_SENTENCE and _has_words(text, lone_words_count=False)


def _has_words(text: str, lone_words_count: bool) -> bool:
    if _UNSPACED.search(text):
        return True
    words = [word for word in _CODE.sub("", text).split() if any(map(str.isalpha, word))]
    is_long = lone_words_count and len(text) >= _SHORTEST_LONE_WORD
    return 2 * sum(map(len, words)) > len(text) and (len(words) > 1 or is_long)
