"""The one evaluator: lineage, deferral, caching and parallelism for every stage."""

from skcolor._evaluation.batch import LazySamples, evaluate_together
from skcolor._evaluation.steps import Step, is_stage, iter_transformers, make_steps

__all__ = [
    "LazySamples",
    "Step",
    "evaluate_together",
    "is_stage",
    "iter_transformers",
    "make_steps",
]
