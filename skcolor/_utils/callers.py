"""Detecting the two scikit-learn functions that offer no other hook."""

import traceback


def is_called_from(module_name: str, function_name: str) -> bool:
    """Return whether the named function is on the current thread's call stack."""
    return any(
        frame.f_code.co_name == function_name and frame.f_globals.get("__name__") == module_name
        for frame, _ in traceback.walk_stack(None)
    )
