"""The command-line interface: argument parsing and output."""

from skcolor.cli._parser import main

__all__ = ["main"]
