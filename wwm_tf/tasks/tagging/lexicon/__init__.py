"""Lexicon NER: a tagger's word list, and the six layers that read its words."""

LEXICON_FILES = WORDS_FILE, BIGRAMS_FILE = "lexicon.tsv", "bigrams.txt"
