"""A step's setting as people type it."""

import json
from typing import Any


def parse_value(text: str) -> Any:
    """A number, truth value, `none` or list where the text is one, and otherwise the text."""
    try:
        return json.loads({"none": "null", "true": "true", "false": "false"}.get(text.lower(), text))
    except ValueError:
        return text
