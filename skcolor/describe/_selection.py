"""Selecting one of several descriptor sets."""

from typing import Any

from skcolor._utils import PARALLEL_CONSTRAINTS, inherit_parameter_docs
from skcolor.base import Stage
from skcolor.records import Descriptors, DescriptorSets, make_input_type_error


@inherit_parameter_docs
class SelectDescriptors(Stage):
    """Keep one set of each image's :class:`DescriptorSets`.

    As the first step of the branches of :class:`MultiFeatureKernelSum`, it lets them share one
    stage that returns several sets.

    Parameters
    ----------
    name : str
        The name of the set.

    See Also
    --------
    PretrainedDescriptor : Returns several sets with ``output="all"``.
    DescriptorUnion : Returns one set for each branch.

    Examples
    --------
    >>> from skcolor import Descriptors, DescriptorSets, SelectDescriptors
    >>> sets = DescriptorSets({"shape": Descriptors([[1.0]]), "color": Descriptors([[0.2, 0.4]])})
    >>> SelectDescriptors("color").transform([sets])[0]
    Descriptors(n=1, d=2)
    """

    _parameter_constraints = {"name": [str], **PARALLEL_CONSTRAINTS}
    _reads_images = False
    _stores_results = False

    def __init__(self, name: str, *, n_jobs: int | None = None, verbose: int = False) -> None:
        self.name = name
        self.n_jobs = n_jobs
        self.verbose = verbose

    def transform_sample(self, sample: Any) -> Descriptors:
        if not isinstance(sample, DescriptorSets):
            missing_step = "DescriptorUnion or PretrainedDescriptor(output='all')"
            raise make_input_type_error("SelectDescriptors", "DescriptorSets", missing_step, sample)
        if self.name not in sample.sets:
            raise ValueError(f"name must be one of {list(sample.sets)}, got {self.name!r}.")
        return sample.sets[self.name]
