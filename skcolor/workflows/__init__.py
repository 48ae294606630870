"""The tasks of the command line, as Python functions."""

from skcolor.workflows._comparison import Comparison, compare_evaluations
from skcolor.workflows._dataset import Grouping, group_images, list_input_paths, load_dataset
from skcolor.workflows._description import describe_images
from skcolor.workflows._evaluation import Evaluation, evaluate_classifier
from skcolor.workflows._execution import set_execution_params
from skcolor.workflows._folds import Fold, get_held_out_split, make_folds
from skcolor.workflows._outputs import check_output_path
from skcolor.workflows._prediction import Predictions, predict_images
from skcolor.workflows._report import write_report
from skcolor.workflows._statistics import Estimate
from skcolor.workflows._summary import (
    format_conflicts,
    format_evaluations,
    format_metrics,
    format_protocol,
)
from skcolor.workflows._table import (
    format_predictions,
    write_out_of_fold_predictions,
    write_predictions,
)
from skcolor.workflows._training import fit_classifier

__all__ = [
    "Comparison",
    "Estimate",
    "Evaluation",
    "Fold",
    "Grouping",
    "Predictions",
    "check_output_path",
    "compare_evaluations",
    "describe_images",
    "evaluate_classifier",
    "fit_classifier",
    "format_conflicts",
    "format_evaluations",
    "format_metrics",
    "format_predictions",
    "format_protocol",
    "get_held_out_split",
    "group_images",
    "list_input_paths",
    "load_dataset",
    "make_folds",
    "predict_images",
    "set_execution_params",
    "write_out_of_fold_predictions",
    "write_predictions",
    "write_report",
]
