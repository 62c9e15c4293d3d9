"""A tagger's word list, and the six encoders that use its words."""

LEXICON_FILES = WORDS_FILE, BIGRAMS_FILE = "lexicon.tsv", "bigrams.txt"
