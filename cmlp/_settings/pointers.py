"""The addresses and types behind capsules, ctypes, cffi and Numba objects.

cffi and Numba are looked for among the loaded modules: whoever has such an object has loaded them.
"""

from __future__ import annotations

import ctypes
import os
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from cmlp import _core

ARRAYS = {"float *": "float32", "double *": "float64"}
# Integers are compared by their width, so that `size_t` and `Py_ssize_t` are alike.
INTEGERS = {
    name: f"int{8 * ctypes.sizeof(kind)}_t"
    for kind, names in [
        (ctypes.c_size_t, ["size_t", "ssize_t", "Py_ssize_t", "ptrdiff_t", "intptr_t", "npy_intp"]),
        (ctypes.c_int64, ["long long", "PY_LONG_LONG", "int64_t", "uint64_t"]),
        (ctypes.c_int32, ["", "int", "int32_t", "uint32_t"]),
        (ctypes.c_long, ["long"]),
    ]
    for name in names
}
UNKNOWN = "?"  # a typedef, which only a compiler could see through


class Function(NamedTuple):
    address: int
    types: list[str] | None  # of the result and then each argument, if they were declared


def function(label: str, given: Any) -> Function:
    """What is known of a C function."""
    numba, cffi = sys.modules.get("numba.core.ccallback"), _cffi_for(given)
    if numba and isinstance(given, numba.CFunc):
        given = given.ctypes
    if capsule := _core.open_capsule(given):
        found = Function(capsule[0], None if capsule[1] is None else _parse(capsule[1]))
    elif isinstance(given, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        found = Function(_ctypes_address(given), _ctypes_types(given))
    elif cffi and (kind := cffi.typeof(given)).kind == "function":
        types = [_spell(part.cname) for part in (kind.result, *kind.args)]
        found = Function(int(cffi.cast("uintptr_t", given)), types)
        _keep_loaded(found.address)
    else:
        raise TypeError(
            f"expected {label} to be a C function: a capsule, a ctypes function, a cffi function "
            f"pointer (see ffi.addressof) or a Numba cfunc; got {given!r}"
        )
    if not found.address:
        raise ValueError(f"expected {label} to be a C function; got a null pointer")
    return found


def check_signature(label: str, found: Function, wanted: str, state: object) -> set[str]:
    """Raise if the types rule out `wanted`. Returns the dtypes that they give its `real` arrays."""
    if found.types is None:
        return set()
    expected = _parse(wanted.replace("real", "float"))
    if len(found.types) != len(expected) or not all(map(_fits, found.types, expected)):
        result, *arguments = found.types
        raise TypeError(f"expected {label} to be {wanted}; got {result} ({', '.join(arguments)})")
    declared = ARRAYS.get(found.types[-1])
    if declared and isinstance(state, np.ndarray) and state.dtype != declared:
        raise TypeError(f"expected a state of {declared}, as {label} declares; got {state.dtype}")
    pairs = zip(found.types, expected, strict=True)
    return {ARRAYS[kind] for kind, role in pairs if role in ARRAYS and kind in ARRAYS}


def _fits(kind: str, expected: str) -> bool:
    if kind == UNKNOWN:
        return True
    if expected == "void *":  # the state, which may point to anything
        return kind.endswith("*")
    return kind in (*ARRAYS, "void *", f"{UNKNOWN} *") if expected in ARRAYS else kind == expected


def state(given: Any) -> int:
    """The address that a pointer holds, or at which an array or struct lies."""
    if given is None:
        return 0
    if capsule := _core.open_capsule(given):
        return capsule[0]
    if isinstance(given, np.ndarray):
        if not (given.flags.c_contiguous and given.flags.aligned and given.dtype.isnative):
            raise ValueError("expected the state array to be contiguous, aligned and native-endian")
        return given.ctypes.data
    if isinstance(given, _CTYPES_POINTERS):
        return _ctypes_address(given)
    if isinstance(given, _CTYPES_VALUES):
        return ctypes.addressof(given)
    if (cffi := _cffi_for(given)) and cffi.typeof(given).kind in ("pointer", "array"):
        return int(cffi.cast("uintptr_t", given))
    raise TypeError(
        "expected state to be a NumPy array, a ctypes object, a cffi pointer or a capsule; "
        f"got {given!r}"
    )


def _parse(signature: str) -> list[str]:
    """The types in C text such as `void (const float *, size_t n)`."""
    match = re.fullmatch(r"([^()]+)(?:\(\*\)\s*)?\((.*)\)", signature.strip())
    if not match:
        raise TypeError(
            "expected a capsule that is unnamed, or named by its function's C signature; "
            f"got one named {signature!r}"
        )
    return [_spell(part) for part in (match[1], *match[2].split(","))]


def _spell(declaration: str) -> str:
    """One spelling for a C type, without qualifiers or an argument's name."""
    stars = "*" * declaration.count("*")
    ignored = ("const", "restrict", "volatile", "signed", "unsigned")
    words = [word for word in re.findall(r"\w+", declaration) if word not in ignored]
    for name in (" ".join(words), " ".join(words[:-1]) or UNKNOWN):
        if typedef := re.fullmatch(r"\w*float(32|64)(_t)?", name):  # NumPy's, as Cython names them
            name = "float" if typedef[1] == "32" else "double"
        if name in (*INTEGERS, "float", "double", "void", "char", "short", "long double"):
            return f"{INTEGERS.get(name, name)} {stars}".strip()
    return f"{UNKNOWN} {stars}".strip()


_CTYPES_POINTERS = (
    ctypes._Pointer,
    ctypes.c_void_p,
    ctypes.c_char_p,
    type(ctypes.byref(ctypes.c_int())),
)
_CTYPES_VALUES = (ctypes.Array, ctypes.Structure, ctypes.Union, ctypes._SimpleCData)


def _ctypes_address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def _ctypes_types(given: Any) -> list[str] | None:
    if given.argtypes is None:
        return None
    result = None if given.restype is ctypes.c_int else given.restype  # int is only the default
    return [_spell_ctypes(kind) for kind in (result, *given.argtypes)]


def _spell_ctypes(kind: Any) -> str:
    if kind is None:
        return "void"
    if (dtype := getattr(kind, "_dtype_", None)) is not None:  # from numpy.ctypeslib.ndpointer
        return f"{_spell_ctypes(np.ctypeslib.as_ctypes_type(dtype))} *"
    code = getattr(kind, "_type_", None)
    if isinstance(code, type):
        return f"{_spell_ctypes(code)} *"
    if code in list("bBhHiIlLqQ"):
        return f"int{8 * ctypes.sizeof(kind)}_t"
    named = {"f": "float", "d": "double", "P": "void *", "z": "char *"}
    return named.get(str(code), UNKNOWN)


def _cffi_for(given: object) -> Any:
    """An FFI, if `given` belongs to cffi."""
    backend = sys.modules.get("_cffi_backend")
    return backend.FFI() if backend and isinstance(given, backend.FFI.CData) else None


def _keep_loaded(address: int) -> None:
    """cffi unloads a library along with its `lib` object, which its functions do not refer to.
    This opens the library at `address`, if there is one, once more and for good."""
    inside = ctypes.c_void_p(address)
    if sys.platform == "win32":
        pin_by_address, handle = 0x1 | 0x4, ctypes.c_void_p()
        ctypes.windll.kernel32.GetModuleHandleExW(pin_by_address, inside, ctypes.byref(handle))
    else:
        system, info = ctypes.CDLL(None), (ctypes.c_char_p * 4)()  # Dl_info, with the path first
        if system.dladdr(inside, info):
            system.dlopen(info[0], os.RTLD_NOLOAD | os.RTLD_LAZY)
