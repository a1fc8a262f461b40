"""Real text in eight languages, with nothing to download.

Sphinx, which builds this book, ships its own messages in many languages. They are the
work of Sphinx's translators, under Sphinx's BSD 2-Clause licence, and are read here
from the installed package.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from babel.messages.mofile import read_mo

LANGUAGES = {
    "ca": "Catalan",
    "es": "Spanish",
    "fr": "French",
    "id": "Indonesian",
    "pt_BR": "Portuguese",
    "sk": "Slovak",
    "sq": "Albanian",
    "tr": "Turkish",
}


class Message(NamedTuple):
    """One translated message.

    Attributes:
        text: The translation, with each run of white space made one space.
        language: The language's English name, a value of ``LANGUAGES``.
        message_id: The English original, which its translations share.
    """

    text: str
    language: str
    message_id: str


def load_corpus() -> list[Message]:
    """Read every distinct text that belongs to exactly one of the languages.

    Returns:
        The messages, language by language, always in the same order.

    Example:
        >>> messages = load_corpus()
        >>> [m.text for m in messages if m.message_id == "Next topic"][:3]
        ['Tema següent', 'Próximo tema', 'Sujet suivant']
    """
    distinct = {
        (message.text, message.language): message
        for code in LANGUAGES
        for message in _translations(code)
    }
    languages_using = Counter(text for text, _ in distinct)
    return [m for m in distinct.values() if languages_using[m.text] == 1]


def split_by_message_id(
    messages: Sequence[Message],
) -> tuple[list[Message], list[Message]]:
    """Hold out about a fifth of the messages, each with all its translations.

    Translations into related languages are nearly alike, so a split by row would put
    near copies of the held-out messages in the training set.

    Args:
        messages: The corpus, or any part of it.

    Returns:
        The training messages and the held-out ones. A message's side depends on its
        id alone, so it is the same on every machine.

    Example:
        >>> training, held_out = split_by_message_id(load_corpus())
        >>> {m.message_id for m in training} & {m.message_id for m in held_out}
        set()
    """
    training: list[Message] = []
    held_out: list[Message] = []
    for message in messages:
        is_held_out = zlib.crc32(message.message_id.encode()) % 5 == 0
        (held_out if is_held_out else training).append(message)
    return training, held_out


def _translations(code: str) -> Iterator[Message]:
    path = files("sphinx") / "locale" / code / "LC_MESSAGES" / "sphinx.mo"
    with path.open("rb") as file:
        catalogue = read_mo(file)
    for entry in catalogue:
        if isinstance(entry.id, str) and isinstance(entry.string, str):  # no plurals
            original, text = " ".join(entry.id.split()), " ".join(entry.string.split())
            # The header has no original, and an untranslated entry repeats its own.
            if original and text and text != original:
                yield Message(text, LANGUAGES[code], original)
