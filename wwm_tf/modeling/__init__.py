"""The network. Nothing here knows of files or flags."""
