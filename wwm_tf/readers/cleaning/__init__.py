"""Removes markup, repeated documents and boilerplate from a corpus. Start with `cleaned_text.py`."""
