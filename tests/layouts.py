"""Asks the compiler about what the agent mirrors of our C, and what our C assumes of CPython.

    PYTHON tests/layouts.py

It checks the Python that runs it, and needs that Python's headers.
"""

from __future__ import annotations

import ast
import ctypes
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

NATIVE = Path(__file__).resolve().parent.parent / "src" / "native"

# Our name for each field, and CPython's.
TYPE_FIELDS = {
    **{name: f"tp_{name}" for name in ["name", "dealloc", "flags", "traverse", "members"]},
    **{name: f"tp_{name}" for name in ["base", "dict", "is_gc"]},
    "basic_size": "tp_basicsize",
    "weak_list_offset": "tp_weaklistoffset",
    "dict_offset": "tp_dictoffset",
}
TYPE_FLAGS = {
    "IS_HEAP_TYPE": "HEAPTYPE",
    "HAS_GC": "HAVE_GC",
    **{f"IS_{kind}": f"{kind}_SUBCLASS" for kind in ["LONG", "BYTES", "UNICODE", "DICT", "TYPE"]},
    **({"HAS_MANAGED_DICT": "MANAGED_DICT"} if sys.version_info >= (3, 11) else {}),
}


def values_in_c(header: str, expressions: list[str]) -> list[int]:
    prints = "".join(f'printf("%lld ", (long long)({text}));\n' for text in expressions)
    text = f"{header}\n#include <stdio.h>\n#include <stddef.h>\nint main(void) {{\n{prints}}}\n"
    folders = [f"-I{NATIVE / 'c'}", f"-I{sysconfig.get_path('include')}"]
    with tempfile.TemporaryDirectory() as folder:
        program = os.path.join(folder, "program")
        command = ["cc", *folders, "-x", "c", "-", "-o", program, "-ldl", "-pthread"]
        subprocess.run(command, input=text, text=True, check=True)
        return [int(word) for word in subprocess.check_output([program]).split()]


def definitions(module: str) -> dict[str, Any]:
    """The constants and structures of one of the agent's modules, which cannot be imported here."""
    names = {**vars(ctypes), "ctypes": ctypes}
    for node in ast.parse((NATIVE / "agent" / f"{module}.py").read_text()).body:
        first = node.targets[0] if isinstance(node, ast.Assign) else None
        first = first.elts[0] if isinstance(first, ast.Tuple) else first
        is_constant = isinstance(first, ast.Name) and first.id.isupper()
        is_structure = isinstance(node, ast.ClassDef) and "Structure" in ast.dump(node)
        if is_constant or is_structure:
            exec(compile(ast.Module([node], []), module, "exec"), names)
    return names


def structure(c_name: str, kind: Any) -> dict[str, int]:
    places = {f"offsetof({c_name}, {f[0]})": getattr(kind, f[0]).offset for f in kind._fields_}
    return {f"sizeof({c_name})": ctypes.sizeof(kind), **places}


def agents_view() -> dict[str, int]:
    counter, holders, layout = map(definitions, ["counter", "holders", "layout"])
    prefixed = ["TENSOR", "HEAP", "DEVICE_TENSOR", "NO_LINE", "COUNTS_TENSORS", "MISSES_OBJECTS"]
    bounds = enumerate(holders["BOUNDS"])
    return {
        **{f"TL_{name}": counter[name] for name in prefixed},
        **{name: counter[name] for name in ["SEND_IF_DUE", "SEND_NOW", "SEND_LATER"]},
        **structure("struct site_name", counter["SiteName"]),
        **structure("struct growth", holders["NativeGrowth"]),
        **{f"offsetof(struct bounds, {name})": 8 * at for at, name in bounds},
        "TL_LAYERS": len(counter["LAYERS"]),
        "MAX_GROWING": holders["MAX_SITES"],
        "TAG_BITS": layout["TAG_BITS"],
        "sizeof(struct frame_layout)": 4 * len(measured_frames()),
        "MIN_LOOP_ITERATIONS": definitions("axes")["MIN_LOOP_ITERATIONS"],
        "MARKER_AXIS": definitions("axes")["OPTIMIZER"] + 1,
        "TL_RECORDS": definitions("recorder")["ROLES"].index("records"),
        "TL_CREATES_GRAPH": definitions("recorder")["ROLES"].index("creates_graph"),
        "offsetof(struct ring, device_bytes)": definitions("timer")["DEVICE_BYTES_OFFSET"],
    }


def measured_frames() -> list[int]:
    names: dict[str, Any] = {}
    exec((NATIVE / "agent" / "layout.py").read_text(), names)
    return names["measure"]()


def pythons_view() -> dict[str, int]:
    start = "offsetof(PyTypeObject, tp_name)"
    pairs = {
        **{
            f"offsetof(struct python_type, {ours})": f"offsetof(PyTypeObject, {theirs}) - {start}"
            for ours, theirs in TYPE_FIELDS.items()
        },
        **{ours: f"Py_TPFLAGS_{theirs}" for ours, theirs in TYPE_FLAGS.items()},
        # These hold with the GIL and without.
        "8": f"{start} - sizeof(PyObject)",
        "4 + 4": "sizeof(PyObject) - offsetof(PyObject, ob_type)",
        "0": "offsetof(PyCellObject, ob_ref) - sizeof(PyObject)",
        "sizeof(struct python_member)": "sizeof(PyMemberDef)",
        "offsetof(struct python_member, offset)": "offsetof(PyMemberDef, offset)",
        "OBJECT_MEMBER": "T_OBJECT",
        "OBJECT_OR_ERROR_MEMBER": "T_OBJECT_EX",
        "offsetof(struct python_method, flags)": "offsetof(PyMethodDef, ml_flags)",
        "TAKES_ARGUMENTS": "METH_VARARGS",
        "TAKES_ONE_OBJECT": "METH_O",
        "sizeof(struct python_allocator)": "sizeof(PyMemAllocatorEx)",
        "offsetof(struct python_allocator, realloc)": "offsetof(PyMemAllocatorEx, realloc)",
        "RAW_DOMAIN": "PYMEM_DOMAIN_RAW",
        "MEM_DOMAIN": "PYMEM_DOMAIN_MEM",
        "OBJECT_DOMAIN": "PYMEM_DOMAIN_OBJ",
    }
    header = "#include <Python.h>\n#include <structmember.h>"
    if sys.version_info[:2] == (3, 8):
        header = f"#define Py_BUILD_CORE\n{header}\n#include <internal/pycore_pystate.h>"
        pairs["FINISHING_OFFSET"] = "offsetof(_PyRuntimeState, ceval.pending.finishing)"
    values = values_in_c(header, list(pairs.values()))
    return dict(zip(pairs, values))


def main() -> None:
    expected = {**agents_view(), **pythons_view()}
    found = dict(zip(expected, values_in_c('#include "injected/counter.c"', list(expected))))
    wrong = [f"{key} is {found[key]}, not {n}" for key, n in expected.items() if found[key] != n]
    if wrong:
        sys.exit("\n".join(wrong))
    print(f"{len(expected)} facts agree on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()
