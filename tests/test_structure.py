"""The C library's folders include each other one way, and the copies of its interface agree."""

import re
from pathlib import Path

import pytest
from toolchain import CSRC

import cmlp

PACKAGE = Path(cmlp.__file__).parent
ARCHITECTURE = Path(__file__).parents[1] / "docs" / "architecture.md"
SOURCES = sorted(path for path in CSRC.glob("*/*.[ch]"))


def code_of(path):
    return re.sub(r"/\*.*?\*/|#(?: |$).*?$", "", path.read_text("utf-8"), flags=re.S | re.M)


def test_each_folder_includes_only_those_below_it_on_the_page():
    order = re.findall(r"^\| `csrc/(\w+)/`", ARCHITECTURE.read_text("utf-8"), re.M)
    assert sorted(order) == sorted({path.parent.name for path in SOURCES})
    for path in SOURCES:
        below = order[order.index(path.parent.name) :]
        for name in re.findall(r'#include "(.+)"', code_of(path)):
            included = (path.parent / name).resolve()
            assert included.name == "cmlp.h" or included.parent.name in below, (path, name)
    assert {path.name for path in CSRC.glob("*.[ch]")} == {"cmlp.h", "cmlp_python.h"}


def test_only_the_optimizers_know_their_kinds():
    table = code_of(CSRC / "optimizers" / "table.h")
    kinds = re.findall(r"&(\w+),", table)
    assert len(kinds) >= 5
    named = "|".join([*kinds, "USUAL_OPTIMIZER"])
    others = [path for path in SOURCES if path.parent.name != "optimizers"]
    assert [p.name for p in others if re.search(rf"\b({named})\b", code_of(p))] == ["step.h"]


def words(declaration):
    text = re.sub(r"\b(?:noexcept|nogil|except -1)\b", "", declaration)
    text = text.replace("cmlp_bool", "bool").replace("PyObject *", "object ")
    return re.findall(r"\w+|\*", text)


def type_of(parameter):
    """Without its name. An array is a pointer."""
    parameter = re.sub(r"\w+\[\w*\]", "*", parameter)
    if "(" in parameter:
        return "function"
    found = words(parameter)
    is_named = len([word for word in found if word not in ("const", "*")]) > 1
    return " ".join(found[:-1] if is_named else found)


def signatures(path, pattern):
    """Each function's result and parameters. `pattern` matches what stands between the two."""
    declaration = rf"^\s*(?:CMLP_API )?([\w *]+?)\s*{pattern}\(((?:[^()]|\([^()]*\))*)\)"
    return {
        name: [words(result), *(type_of(p) for p in given.split(",") if p.strip() not in "void")]
        for result, name, given in re.findall(declaration, code_of(path), re.M)
    }


@pytest.fixture(scope="module")
def declared():
    found = signatures(CSRC / "cmlp.h", r"\bcmlp_(\w+)(?<!_fn)")
    assert len(found) == code_of(CSRC / "cmlp.h").count("CMLP_API") - 2
    return found


def test_cython_declares_what_the_header_does(declared):
    assert signatures(PACKAGE / "libcmlp.pxd", r"\bcmlp_(\w+)(?<!_fn)(?<!bool)") == declared
    header, copy = code_of(CSRC / "cmlp.h"), code_of(PACKAGE / "libcmlp.pxd")
    for constants in re.findall(r"typedef enum \w+ \{(.*?)\}", header, re.S):
        assert set(words(constants)) <= set(words(copy))


def test_the_function_table_has_the_signatures_of_the_header(declared):
    in_c = signatures(CSRC / "cmlp_python.h", r"\(\*(\w+)\)")
    assert signatures(PACKAGE / "table.pxd", r"\(\*(\w+)\)") == in_c
    functions = in_c.keys() - {"borrow", "raise_for", "give_back"}
    assert len(functions) > 30
    assert {name: in_c[name] for name in functions} == {name: declared[name] for name in functions}
    model = PACKAGE / "_core" / "model.pyx"
    if model.exists():  # a wheel has no Cython source
        assert set(re.findall(r"(\w+)=&?cmlp_\1,", code_of(model))) == functions
