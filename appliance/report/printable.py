"""Other people's text, made safe to print. It needs no rich, so that quick commands stay quick."""

import unicodedata


def printable(text: object) -> str:
    """`text` with its control characters shown, so that none can drive the terminal."""
    return "".join(
        repr(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Cs") else character
        for character in str(text)
    )
