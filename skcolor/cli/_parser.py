"""Arguments, help and exit statuses. For a fast `--help`, this imports no numerical library."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

import skcolor
from skcolor.cli._choices import DESCRIPTORS, DETECTORS, PRESETS
from skcolor.cli._output import print_diagnostic, print_warning

_DATASET_HELP = (
    "DIRECTORY/class/image, DIRECTORY/split/class/image, or a CSV file with the columns path and "
    "label and optionally group, split, mask and box"
)
_EXIT_INTERRUPTED = 130  # 128 + SIGINT.
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE.


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skcolor", description="Recognize object categories in photographs."
    )
    parser.add_argument("--version", action="version", version=skcolor.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return subparsers.add_parser(name, help=summary, description=description)

    demo = add_command("demo", "compare gray and color features on a small built-in data set")

    evaluate = add_command("evaluate", "score presets on labeled images")
    evaluate.add_argument("dataset", help=_DATASET_HELP)
    evaluate.add_argument(
        "--preset", action="append", choices=PRESETS, help="may be repeated (default: all)"
    )
    evaluate.add_argument(
        "--folds",
        type=int,
        metavar="N",
        help="cross-validate with N folds (default: the test or val split if any, or else 3)",
    )
    evaluate.add_argument(
        "--report", dest="output", metavar="FILE.html", help="also write a self-contained page"
    )
    evaluate.add_argument(
        "--predictions", metavar="FILE.csv", help="also write each held-out image's scores"
    )

    train = add_command("train", "fit a preset on labeled images, and save it")
    train.add_argument("dataset", help=_DATASET_HELP)
    train.add_argument("output", metavar="model", help="the file to write")
    train.add_argument("--preset", choices=PRESETS, default="auto", help="(default: %(default)s)")

    predict = add_command("predict", "label images with a saved model, as CSV")
    predict.add_argument("model", help="a file from `skcolor train` or io.save_model")
    predict.add_argument(
        "images", nargs="+", help="image files, directories to search, or CSV files of paths"
    )
    predict.add_argument("-o", "--output", metavar="FILE.csv", help="(default: standard output)")
    predict.add_argument(
        "--trusted",
        action="append",
        default=[],
        metavar="NAME",
        help="an importable class, function or package that the model may use; may be repeated",
    )

    describe = add_command("describe", "write an image's regions and descriptors")
    describe.add_argument("image", help="the image file, or a CSV file of paths")
    describe.add_argument("output", help="the file to write or, for a CSV file, the directory")
    for option, names, default in (
        ("--detector", DETECTORS, "HarrisLaplace"),
        ("--descriptor", DESCRIPTORS, "OpponentSIFT"),
    ):
        summary = f"one of {', '.join(names)} (default: %(default)s)"
        describe.add_argument(option, choices=names, default=default, metavar="NAME", help=summary)
    describe.add_argument(
        "--format",
        choices=["koen1", "bindesc1", "oxford"],
        default="koen1",
        help="(default: %(default)s)",
    )

    for command in evaluate, train:
        command.add_argument(
            "--cache", metavar="DIRECTORY", help="store features here, to resume or reuse them"
        )
        command.add_argument(
            "--skip-unreadable",
            action="store_true",
            help="continue without the images that cannot be decoded",
        )
    for command in evaluate, train, predict, describe:
        command.add_argument(
            "--encoding", default="utf-8", help="of a CSV file of paths (default: %(default)s)"
        )
        command.add_argument(
            "--force",
            action="store_true",
            help="replace the output file even if it is not an earlier output of this command",
        )
    for command in demo, evaluate, train, predict:
        command.add_argument(
            "--jobs", type=int, default=-1, metavar="N", help="cores to use (default: all)"
        )
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress bars")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Parameters
    ----------
    argv : list of str, default=None
        The arguments, without the program's name. None means ``sys.argv[1:]``.

    Returns
    -------
    int
        The exit status: 0 on success, 1 after an error, 130 after Ctrl-C and 141 on a broken pipe.
    """
    arguments = _build_parser().parse_args(argv)
    try:
        from skcolor.cli import _commands

        with warnings.catch_warnings():
            warnings.showwarning = print_warning  # type: ignore[assignment]
            getattr(_commands, f"run_{arguments.command}")(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print_diagnostic("skcolor: interrupted")
        return _EXIT_INTERRUPTED
    except BrokenPipeError:  # As under `| head`. The flush at exit would raise it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except (OSError, ValueError, TypeError, MemoryError, ImportError) as error:
        print_diagnostic(
            " ".join(["skcolor: error:", str(error), *getattr(error, "__notes__", ())])
        )
        return 1
    return 0
