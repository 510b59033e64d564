"""The text to train on: a made-up language, or a file of the user's."""

from __future__ import annotations

import codecs
import random
from itertools import accumulate
from pathlib import Path

from nbpatch.model.errors import NbpatchError
from nbpatch.notebook.encoding import MARK, json_encoding

MIN_TEXT_BYTES = 10_000
MAX_TEXT_BYTES = 32_000_000

_CONSONANTS = "tnsrldmkpbgvfhzwjc"
_VOWELS = "aeiou"
_SUCCESSORS = 4


def generate_text(words: int, length: int) -> bytes:
    """Sentences in a language of `words` words, the same at every call.

    There is something to learn at every range: letters form syllables, syllables form words of
    Zipf's frequencies, a word has a few likely successors, and a sentence ends as it began.
    """
    rng = random.Random(0)
    lexicon = _lexicon(words, rng)
    zipf = list(accumulate(1 / rank for rank in range(1, words + 1)))
    successors = {word: rng.choices(lexicon, cum_weights=zipf, k=_SUCCESSORS) for word in lexicon}
    text = bytearray()
    while len(text) < length:
        sentence = rng.choices(lexicon, cum_weights=zipf)
        for _ in range(rng.randint(2, 6)):
            if rng.random() < 0.8:
                sentence.append(rng.choice(successors[sentence[-1]]))
            else:
                sentence += rng.choices(lexicon, cum_weights=zipf)
        text += f"{' '.join(sentence)}, {sentence[0]}. ".encode()
    return bytes(text[:length])


def _lexicon(words: int, rng: random.Random) -> list[str]:
    lexicon: dict[str, None] = {}
    while len(lexicon) < words:
        syllables = (
            rng.choice(_CONSONANTS) + rng.choice(_VOWELS) for _ in range(rng.randint(1, 3))
        )
        lexicon["".join(syllables)] = None
    return list(lexicon)


def read_text(path: Path) -> bytes:
    """The start of the file as UTF-8 with plain line ends, however it was saved."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES)
    except OSError as error:
        raise NbpatchError(
            str(error.strerror), advice="Give --data a text file.", file=str(path)
        ) from None
    # An incremental decoder lets the limit fall in the middle of a character.
    decoder = codecs.getincrementaldecoder(json_encoding(data))(errors="replace")
    text = decoder.decode(data).removeprefix(MARK)
    if "\0" in text:
        raise NbpatchError(
            "this is not text", advice="Give --data a plain, unpacked text file.", file=str(path)
        )
    if text.count("\ufffd") > len(text) // 10:
        raise NbpatchError(
            "this is not UTF-8 text", advice="Save it again as UTF-8.", file=str(path)
        )
    clean = text.replace("\r\n", "\n").replace("\r", "\n").encode()
    if len(clean) < MIN_TEXT_BYTES:
        raise NbpatchError(
            f"{len(clean):,} bytes are too few to train on and to hold some out",
            advice=f"Give --data a text of at least {MIN_TEXT_BYTES:,} bytes.",
            file=str(path),
        )
    if len(set(clean)) < 2:
        raise NbpatchError(
            "one repeated character is nothing to learn", advice="Give real text.", file=str(path)
        )
    return clean
