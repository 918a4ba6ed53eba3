"""Users' text on a terminal."""


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever names from a user's files it holds."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
