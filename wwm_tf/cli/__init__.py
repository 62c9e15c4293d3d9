"""Flags, and one module a command. Commands import the rest late, so that --help is instant."""
