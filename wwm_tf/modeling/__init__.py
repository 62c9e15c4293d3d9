"""The neural network. This package reads no files and no flags."""
