"""Markdown: CommonMark, with the extensions of GitHub and of the usual site generators."""

from zoo.inference.formats.markdown.document import Markdown as parse

__all__ = ["parse"]
