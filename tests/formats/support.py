"""A stand-in translator, which only marks its text."""

import re

from zoo.inference.formats.base import Context
from zoo.inference.formats.translating import translate_file
from zoo.inference.text.search import Translation


def marked(text):
    """Each lower-case a becomes ä, so that a test can see which text was taken for prose."""
    return re.sub("a", "ä", text)


def translate(content, format, change=marked, **context):
    """`change` takes a piece's text, in which each inline element is a private character."""
    content = content.encode() if isinstance(content, str) else content
    context = Context("file", format, **{"target_language": "de"} | context)
    return translate_file(content, context, lambda x: [[Translation(change(y), 0.0)] for y in x])
