"""Which pretrained encoders suit some texts, told from their words."""

from __future__ import annotations

from collections import Counter

# Frequent words that occur only in English, and only in other languages in Latin letters.
_ENGLISH = "the and of to is it that this with for my you not have what how are be i"
_OTHER = """
    der und ist nicht ich das ein mit le les et une est pas je des que los las una por para con muy
    del che il di non sono um uma com het een ik niet och att jag det er yang dan tidak ini bir ve
    bu nie jest na ja ei de la el en se ang mga kwa
"""
# Untuned.
_MAX_FOREIGN_LETTERS = 0.03  # the share outside ASCII; French has about as many
_ENGLISH_LEAD = 3  # English has names such as "de" and "la" in it, and other languages quote it
_FEW_WORDS, _MIN_NEW_WORDS = 200, 0.02


def language_of(counts: Counter[str]) -> str:
    """Return the words' language: "english", "other", or "" if their vocabulary is closed.

    Texts made of a few words that all recur are more like categories, and word counts suffice.
    """
    once = sum(count == 1 for word, count in counts.items() if word.isalpha())
    if sum(map(str.isalpha, counts)) < _FEW_WORDS and once <= _MIN_NEW_WORDS * counts.total():
        return ""
    letters: Counter[bool] = Counter()
    for word, count in counts.items():
        letters[True] += count * sum(map(str.isalpha, word))
        if not word.isascii():
            letters[False] += count * sum(c.isalpha() and not c.isascii() for c in word)
    english, other = (sum(counts[word] for word in words.split()) for words in (_ENGLISH, _OTHER))
    is_foreign = letters[False] > _MAX_FOREIGN_LETTERS * letters[True]
    return (
        "other"
        if is_foreign or _ENGLISH_LEAD * other > max(english, 0.01 * counts.total())
        else "english"
    )
