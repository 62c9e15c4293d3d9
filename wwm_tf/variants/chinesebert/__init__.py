"""ChineseBERT (Sun et al. 2021): the embeddings include each character's glyphs and pinyin."""
