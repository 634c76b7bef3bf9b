"""The places that a search could not read."""

from rich.text import Text

from capkeeper.cli.views import words
from capkeeper.cli.views.layout import line, text
from capkeeper.core.model.searches import PlaceError


def error_lines(errors: list[PlaceError]) -> list[Text]:
    return [line(text("error: ", "red"), _place(error), words.refusal(error)) for error in errors]


def _place(error: PlaceError) -> str:
    return " ".join(filter(None, (error.cloud, error.account, error.region))) + ": " if error.cloud else ""
