"""Times a text that the user already has, by matching it with the words that a model heard.

Forced alignment would give every word a time, spoken or not. Comparing two texts also shows where
they differ, and works with any model that times its words.

`text` reads the user's words, `letters` spells both sides alike, `matching` pairs them up, `timing`
gives each word its times, and `aligner` makes the segments and the warnings.
"""
