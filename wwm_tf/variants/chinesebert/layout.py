"""The sizes, tensor names and file names of the released ChineseBERT."""

GLYPH_FONTS, GLYPH_PIXELS = 3, 24
GLYPH_SIZE = GLYPH_FONTS * GLYPH_PIXELS**2
GLYPHS, SPELLINGS = "bert/embeddings/glyph_embeddings/embedding", "bert/embeddings/pinyin_embeddings/spellings"
PINYIN_FOLDER, PINYIN_FILES = "config", ("pinyin_map.json", "pinyin2tensor.json")
