"""Parameters of estimators that hold a list of named branches."""

from typing import Any, Self

from sklearn.pipeline import FeatureUnion


class BranchParamsMixin:
    """Expose `branches`, a list of (name, transformer or "drop"), as nested parameters."""

    branches: list[tuple[str, Any]]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters of this estimator.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include each branch under its name, and its parameters as
            ``name__parameter``.

        Returns
        -------
        dict
            The value of each parameter, by name.
        """
        params = super().get_params(deep=False)  # type: ignore[misc]
        for name, branch in self._get_named_branches() if deep else ():
            params[name] = branch
            if hasattr(branch, "get_params"):
                params |= {f"{name}__{key}": value for key, value in branch.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params : dict
            Any of :meth:`get_params`. A branch's name replaces that branch, or removes it if the
            value is "drop".

        Returns
        -------
        object
            This estimator.
        """
        self.branches = params.pop("branches", self.branches)
        if any(name in params for name, _ in self._get_named_branches()):
            self.branches = [(name, params.pop(name, branch)) for name, branch in self.branches]
        return super().set_params(**params)  # type: ignore[misc]

    def _get_named_branches(self) -> list[tuple[str, Any]]:
        """Return the branches, or an empty list if they are malformed, which `fit` reports."""
        try:
            return [(name, branch) for name, branch in self.branches]
        except (TypeError, ValueError):
            return []

    def _get_active_branches(self) -> list[tuple[str, Any]]:
        """Validate the branches, and return those that are not dropped."""
        names = [name for name, _ in self._get_named_branches()]
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(f"branches must be (name, transformer) pairs, got {self.branches!r}.")
        for name, branch in self.branches:
            if names.count(name) > 1 or "__" in name or name in self.get_params(deep=False):
                raise ValueError(
                    f"branches has the name {name!r}, which is repeated, contains '__' or is a "
                    "parameter's name. Rename the branch."
                )
            if branch != "drop" and not hasattr(branch, "transform"):
                raise TypeError(f"Branch {name!r} must be a transformer or 'drop', got {branch!r}.")
        active_branches = [(name, branch) for name, branch in self.branches if branch != "drop"]
        if not active_branches:
            raise ValueError(f"All branches are dropped: {names}. Keep at least one.")
        return active_branches

    def _sk_visual_block_(self) -> Any:
        return FeatureUnion(self.branches)._sk_visual_block_()
