"""Odd but real text, treated alike wherever it comes in."""


def encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which is no character. It becomes `?`."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def normalise(text: str) -> str:
    return encodable(text.replace("\r\n", "\n"))
