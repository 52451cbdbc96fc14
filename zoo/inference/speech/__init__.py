"""The pipeline from a recording to a transcript."""
