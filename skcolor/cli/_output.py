"""Writing to the standard streams, in any encoding."""

import sys
from typing import TextIO


def _write_line(stream: TextIO, text: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def print_result(text: str) -> None:
    """Print to standard output. Characters that its encoding lacks are escaped."""
    _write_line(sys.stdout, text)


def print_diagnostic(text: str) -> None:
    """Print to standard error. Characters that its encoding lacks are escaped."""
    _write_line(sys.stderr, text)


def print_warning(message: object, *unused_arguments: object) -> None:
    """Print a warning without its source location, in place of `warnings.showwarning`."""
    print_diagnostic(f"skcolor: warning: {message}")


def print_csv(table: str) -> None:
    """Write `table` to standard output. A file or a pipe receives UTF-8, which loses no name."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        print_result(table.removesuffix("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(table.encode())
