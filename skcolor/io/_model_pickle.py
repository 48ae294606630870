"""Model format 1, a pickle: reading it through the allowlist, and migrating its objects."""

import pickle
from typing import IO, Any, ClassVar

import numpy as np

from skcolor._algorithms import Prototypes
from skcolor.encode import BagOfWords, CodebookEncoder, SignatureClusterer
from skcolor.ensemble import DEFAULT_SCALE, BaseOneVsRestClassifier
from skcolor.io._allowlist import Allowlist, restore_state
from skcolor.kernels import EMDKernel, SignatureBatch

_BASE_DISPATCH: Any = pickle._Unpickler.dispatch
_KMEANS_BATCH_SIZE = 16  # k-means raises it to the processor's panel width, as 0.1.0 did.


class _RemovedObject:
    """Holds the arguments and attributes of an instance whose class is no longer stored."""

    def __new__(cls, *arguments: Any) -> "_RemovedObject":
        instance = super().__new__(cls)
        vars(instance)["arguments"] = arguments
        return instance


def _create_empty_array(*arguments: Any) -> np.ndarray:
    return np.empty(0)


def _create_scalar(dtype: np.dtype, content: bytes) -> np.generic:
    return np.frombuffer(content, dtype)[0] if dtype.itemsize else dtype.type()


_REPLACEMENTS: dict[str, Any] = {
    "joblib.memory.Memory": _RemovedObject,
    "joblib._store_backends.FileSystemStoreBackend": _RemovedObject,
    "skcolor._core.panels.PointSet": _RemovedObject,
    "skcolor._core.prototypes.Prototypes": Prototypes,
    "skcolor.encode._mixture.Mixture": _RemovedObject,
    "skcolor.encode._mixture.Posteriors": _RemovedObject,
    "skcolor.kernels._pack.Pack": _RemovedObject,
    # NumPy 2 renamed numpy.core.
    **{f"numpy.{core}.multiarray._reconstruct": _create_empty_array for core in ("core", "_core")},
    **{f"numpy.{core}.multiarray.scalar": _create_scalar for core in ("core", "_core")},
}


def _migrate_state(instance: Any, state: Any) -> Any:
    """Return the state that 0.1.0 stored for `instance`, with the current attribute names."""
    if isinstance(instance, Prototypes):
        state["empty_image_distance"] = float(state.pop("far"))
        del state["_scaled"]
    elif isinstance(instance, BaseOneVsRestClassifier):
        state.setdefault("cv", None)  # 0.1.0 did not calibrate.
        if "classes_" in state:
            state.setdefault("intercept_", np.zeros(len(state.get("votes_", ()))))
            state["probability_scale_"] = np.full(len(state["intercept_"]), DEFAULT_SCALE)
    elif isinstance(instance, SignatureClusterer):
        state |= {"_batch_size": _KMEANS_BATCH_SIZE, "response_exponent": 0, "project": False}
    elif isinstance(instance, EMDKernel) and "mean_distance_" in state:
        if (pack := state.pop("pack_", None)) is not None:
            state["_batch"] = SignatureBatch.from_arrays(pack.centers, pack.weights, pack.starts)
        state["_n_features_out"] = state.get("n_features_in_") or len(state["_batch"])
    elif isinstance(instance, CodebookEncoder) and "_axes" in state:
        del state["_axes"]
        state.pop("_posteriors", None)
        if isinstance(instance, BagOfWords):
            state["soft_variance_"] = None
            if (posteriors := state.pop("_soft")) is not None:
                _, _, variances = posteriors.arguments[0].arguments
                state["soft_variance_"] = float(variances[0, 0])
    return state


class ModelUnpickler(pickle._Unpickler):
    """An unpickler that calls only constructors on the allowlist.

    It extends the Python implementation, because the C one cannot intercept calls or state.
    """

    dispatch: ClassVar[Any] = dict(_BASE_DISPATCH)
    stack: list[Any]

    def __init__(self, file: IO[bytes], allowlist: Allowlist) -> None:
        super().__init__(file)
        self._allowlist = allowlist
        self.classes: set[type] = set()

    def find_class(self, module_name: str, attribute_name: str) -> Any:
        name = f"{module_name}.{attribute_name}"
        if name in _REPLACEMENTS:
            self._allowlist.allow_call(_REPLACEMENTS[name])
            return _REPLACEMENTS[name]
        if module_name.startswith("skcolor."):  # Private modules have moved since.
            package_name = "skcolor.metrics" if ".metrics" in module_name else "skcolor"
            name = f"{package_name}.{attribute_name}"
        elif module_name.startswith(("numpy.core.", "numpy._core.")):
            name = f"numpy.{attribute_name}"
        definition = self._allowlist.resolve_name(name)
        if isinstance(definition, type):
            self.classes.add(definition)
        return definition

    def _load_build(self) -> None:
        state, instance = self.stack.pop(), self.stack[-1]
        restore_state(instance, _migrate_state(instance, state))

    def _load_reduce(self) -> None:
        self._allowlist.check_callable(self.stack[-2])
        _BASE_DISPATCH[pickle.REDUCE[0]](self)

    def _load_new_object(self) -> None:
        self._allowlist.check_callable(self.stack[-2])
        _BASE_DISPATCH[pickle.NEWOBJ[0]](self)

    def _reject_opcode(self) -> None:
        raise ValueError("it uses a pickle instruction that save_model never wrote")

    dispatch[pickle.BUILD[0]] = _load_build
    dispatch[pickle.REDUCE[0]] = _load_reduce
    dispatch[pickle.NEWOBJ[0]] = _load_new_object
    dispatch[pickle.INST[0]] = dispatch[pickle.OBJ[0]] = _reject_opcode
    dispatch[pickle.NEWOBJ_EX[0]] = _reject_opcode
