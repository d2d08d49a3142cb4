"""Joins the C library's sources into two files, cmlp.c and cmlp.h.

No two units give a static function, a type or a macro the same name, so they can simply follow one
another. Only the engine is compiled several times. It stands once, and for each target cmlp.c
includes itself, with a suffix on each of the engine's names.

This file needs only the standard library, so that it runs from a checkout that is not built:

    python -I cmlp/_amalgamate.py csrc FOLDER
"""

import re
import sys
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

HEAD = """\
/* cmlp: multi-layer perceptrons for the CPU. cmlp.h is the reference.
 *
 *     cc -O2 main.c cmlp.c -lm
 *
 * This file is generated from cmlp's sources. It includes itself, so it must keep its name. */
#ifndef CMLP_OWN
{features}
/* Results must not depend on which products a compiler chooses to fuse with a sum. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off", "no-trapping-math")
#elif defined(_MSC_VER)
#pragma fp_contract(off)
#endif

/* What was unused in a header is now unused in a source file. */
#if defined(__clang__) || defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#endif

#include "cmlp.h"
"""
INCLUDE = re.compile(r'^#include "(.+)".*\n', re.M)
FEATURE = re.compile(r"^#define (_\w+_SOURCE)\b.*\n", re.M)  # as _GNU_SOURCE, which must come first
MACRO = re.compile(r"^#define (\w+)", re.M)
# The formatter starts each declaration at file scope, and no other, in the first column.
ENUM = re.compile(r"^(?:typedef )?enum \{[^}]*\}[ \w]*;", re.M)
NAME = re.compile(r"^(?:\} |(?:[A-Z_]+|static|typedef)\s[\w\s*]*?)(\w+)(?=[(\[;]| =| __attr)", re.M)


def inlined(file: Path, present: set[Path]) -> str:
    """The file with its headers in place, except for those `present`, to which this adds."""
    if (file := file.resolve()) in present:
        return ""
    present.add(file)
    text = file.read_text(encoding="utf-8").replace("#pragma once\n", "")
    body = INCLUDE.sub(lambda match: inlined(file.parent / match[1], present), text)
    return f"\n/* ==== {file.parent.name}/{file.name} ==== */\n{body}"


def lines(template: str, names: Iterable[str]) -> str:
    return "".join(template.format(name) + "\n" for name in sorted(set(names)))


def repeatable(engine: str) -> str:
    """Enums have the same values in each copy, so the first copy's serve all."""
    engine = ENUM.sub(r"#ifndef CMLP_HAS_ENUMS\n\g<0>\n#endif", engine)
    names = NAME.findall(ENUM.sub("", engine))
    opening = lines("#define {0} CMLP_OWN({0})", names)
    closing = lines("#undef {0}", [*names, *MACRO.findall(engine)])
    return f"{opening}{engine}{closing}#define CMLP_HAS_ENUMS\n"


def amalgamate(root: Path) -> str:
    """The text of cmlp.c. The platform comes last, as <windows.h> takes many names."""
    units = sorted(root.glob("*/*.c"), key=lambda unit: (unit.parent.name == "platform", unit))
    targets = [unit for unit in units if unit.match("targets/*_f??.c")]
    engine_file, present = root / "engine" / "engine.h", {root / "cmlp.h"}
    shared = [inlined(root / "targets" / "targets.h", present)]
    engine = repeatable(inlined(engine_file, set(present)))
    for unit in targets:
        again = f'#define CMLP_OWN(name) name##_{unit.stem}\n#include "cmlp.c"\n'
        text = unit.read_text(encoding="utf-8").replace('#include "../engine/engine.h"\n', again)
        shared.append(INCLUDE.sub(lambda m: m[0] if m[1] == "cmlp.c" else "", text))
        shared.append(lines("#undef {0}", MACRO.findall(text)))
    body = "".join([*shared, *(inlined(unit, present) for unit in units if unit not in targets)])
    features = lines("#ifndef {0}\n#define {0}\n#endif", FEATURE.findall(body))
    return f"{HEAD.format(features=features)}{FEATURE.sub('', body)}#else\n{engine}#endif\n"


def write_library(sources: str | PathLike[str], folder: str | PathLike[str]) -> None:
    root = Path(sources).resolve()
    files = {"cmlp.c": amalgamate(root), "cmlp.h": (root / "cmlp.h").read_text(encoding="utf-8")}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write_library(*sys.argv[1:])
