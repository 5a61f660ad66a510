"""What the package raises and warns of."""


class Error(Exception):
    """Its text is the command line's: the message, then a line for each part that is not empty."""

    def __init__(self, message: str, found: str = "", expected: str = "", hint: str = "") -> None:
        super().__init__(message, found, expected, hint)
        self.message = message
        self.found = found
        self.expected = expected
        self.hint = hint

    def __str__(self) -> str:
        parts = {"found:": self.found, "expected:": self.expected, "hint:": self.hint}
        return self.message + "".join(
            f"\n  {label:<10}{text}" for label, text in parts.items() if text
        )


class BadInputError(Error, ValueError):
    """A file or an option cannot be used."""


class CheckFailedError(Error):
    """The result did not compute what the original does, and nothing was written."""


class GraftWarning(UserWarning):
    """Something had to be assumed, or is worse than it could be."""
