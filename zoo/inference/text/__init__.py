"""The pipeline from text to text: sentences, markup, glossaries, summaries and chat."""
