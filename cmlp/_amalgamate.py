"""Joins the C library's sources into two files, cmlp.c and cmlp.h.

Translation units that become one lose their privacy, which this gives back:

- Headers that several units share stand once, at the top.
- A name that more than one unit defines gets that unit's suffix, through a macro.
- A unit's macros are undefined where it ends.
- The engine, which each file in targets/ compiles anew, stands once too: to compile it again,
  cmlp.c includes itself.

This file needs only the standard library, so that it runs from a checkout that is not built:

    python -I cmlp/_amalgamate.py csrc FOLDER
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import NamedTuple, TypeAlias

HEAD = """\
/* cmlp: multi-layer perceptrons for the CPU. cmlp.h is the reference.
 *
 *     cc -O2 main.c cmlp.c -lm
 *
 * This file is generated from cmlp's sources. It includes itself, so it must keep its name. */
#ifndef CMLP_ENGINE
"""

SETTINGS = """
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

UNIT = "\n#define CMLP_OWN(name) name##__{0}\n{1}#undef CMLP_OWN\n"
INCLUDE_ENGINE = '#define CMLP_ENGINE {0}\n#include "cmlp.c"\n#undef CMLP_ENGINE\n'

# ---- Reading C -----------------------------------------------------------------------------

TOKEN = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|->|##|\S""", re.S)
DIRECTIVE = re.compile(r"^([ \t]*#(?:\\\n|/\*(?s:.*?)\*/|.)*)", re.M)
DEFINITION = re.compile(r"\s*#\s*define\s+(\w+)(?:\(([^)]*)\))?(.*)", re.S)
INCLUDE = re.compile(r'^[ \t]*#\s*include\s+"([^"]+)".*\n', re.M)
FEATURE_MACRO = re.compile(r"^#define (_\w+_SOURCE)\b *(?:/\*.*)?\n", re.M)  # as _GNU_SOURCE
OPAQUE = re.compile(r"\b(?:struct|union) (\w+)\b(?! *\{)")
DEFAULT = re.compile(r"#ifndef (?!CMLP_HAS_)(\w+)")  # a macro that the user may define
ONCE = "#pragma once\n"
CLOSING = {"(": ")", "[": "]", "{": "}"}
TAGGED = ("struct", "union", "enum")

# A token, or a list of what stands in brackets, with the opening one first.
Item: TypeAlias = "str | list[Item]"


class Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Item]


def tokens_of(code: str) -> list[str]:
    return [t for t in TOKEN.findall(code) if not t.startswith(("/*", "//", "\\"))]


def is_name(item: Item) -> bool:
    return isinstance(item, str) and item.isidentifier()


def opens(item: Item, bracket: str) -> bool:
    return isinstance(item, list) and item[0] == bracket


def nest(tokens: Iterator[str], closing: str = "") -> list[Item]:
    items: list[Item] = []
    while (token := next(tokens, closing)) != closing:
        items.append([token, *nest(tokens, CLOSING[token])] if token in CLOSING else token)
    return items


def split(items: Iterable[Item]) -> list[list[Item]]:
    """At commas."""
    parts: list[list[Item]] = [[]]
    for item in items:
        if item == ",":
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def parse(text: str) -> list[Item]:
    """Each #define is one token, and other directives are left out: all branches are read."""
    tokens: list[str] = []
    for part in DIRECTIVE.split(text):
        if DEFINITION.match(part):
            tokens.append(part)
        elif not DIRECTIVE.match(part):
            tokens += tokens_of(part)
    return nest(iter(tokens))


def bind(parameters: list[str], given: list[Item]) -> dict[str, list[Item]]:
    arguments = split(given)
    rest = [item for argument in arguments[len(parameters) - 1 :] for item in [",", *argument]]
    return dict(zip(parameters, arguments, strict=False), __VA_ARGS__=rest[1:])


def substitute(body: list[Item], arguments: dict[str, list[Item]]) -> list[Item]:
    items: list[Item] = []
    for item in body:
        new = (
            arguments.get(item, [item]) if isinstance(item, str) else [substitute(item, arguments)]
        )
        if items[-1:] == ["##"]:
            new = [f"{items[-2]}{new[0]}" if new else items[-2], *new[1:]]
            del items[-2:]
        items += new
    return items


def expand(items: list[Item], macros: dict[str, Macro], active: tuple[str, ...] = ()) -> list[Item]:
    """Expands macros well enough to show what they declare. Adds those it meets to `macros`."""
    done: list[Item] = []
    for item in items:
        is_call = bool(done) and opens(item, "(")
        name = str(done[-1] if is_call else item)
        macro = None if name in active else macros.get(name)
        if isinstance(item, str) and (match := DEFINITION.match(item)):
            parameters = None if match[2] is None else re.findall(r"[\w.]+", match[2])
            macros[match[1]] = Macro(parameters, nest(iter(tokens_of(match[3]))))
        elif macro and macro.parameters is None and not is_call:
            done += expand(macro.body, macros, (*active, name))
        elif macro and macro.parameters is not None and is_call:
            body = substitute(macro.body, bind(macro.parameters, list(item[1:])))
            done[-1:] = expand(body, macros, (*active, name))
        else:
            done.append(item if isinstance(item, str) else expand(item, macros, active))
    return done


def declarations(items: list[Item]) -> Iterator[list[Item]]:
    """Without attributes, and without the bodies of functions."""
    found: list[Item] = []
    for item in items:
        if found and found[-1] in ("__attribute__", "__declspec", "_Alignas", "_Pragma"):
            found.pop()
        elif item == ";" or (opens(item, "{") and opens(found[-1], "(") and "=" not in found):
            yield found
            found = []
        else:
            found.append(item)


def declared_name(declarator: list[Item]) -> str:
    """The `f` of `real f(int)`, `real f[2] = ...` or `real (*f)(int)`."""
    name = ""
    for item in declarator:
        if opens(item, "(") and item[1:2] == ["*"]:
            return declared_name(list(item[1:]))
        if item == "=" or opens(item, "(") or opens(item, "["):
            break
        name = str(item) if is_name(item) else name
    return name


def tags_and_constants(items: list[Item]) -> Iterator[str]:
    for at, item in enumerate(items):
        if not opens(item, "{"):
            continue
        before, body = items[max(at - 2, 0) : at], list(item[1:])
        if len(before) == 2 and before[0] in TAGGED:
            yield str(before[1])
        if "enum" in before:
            yield from (str(constant[0]) for constant in split(body) if constant)
        else:
            yield from tags_and_constants(body)


def private_names(text: str, macros: dict[str, Macro]) -> set[str]:
    """The statics, types and constants at file scope."""
    names: set[str] = set()
    for declaration in declarations(expand(parse(text), macros)):
        names.update(tags_and_constants(declaration))
        if "static" in declaration or "typedef" in declaration:
            names.update(map(declared_name, split(declaration)))
    return names


def macros_of(text: str) -> set[str]:
    return {m[1] for directive in DIRECTIVE.findall(text) if (m := DEFINITION.match(directive))}


def members_used(text: str) -> set[str]:
    tokens = tokens_of(text)
    return {name for before, name in pairwise(tokens) if before in (".", "->")}


def rename_all_but_members(text: str, names: set[str]) -> str:
    """Appends an underscore."""
    matches = [m for m in TOKEN.finditer(text) if not m[0].startswith(("/*", "//", "\\"))]
    tokens = ["", "", *(match[0] for match in matches), ""]
    brackets: list[str] = []  # those that are open, with "struct" for a struct's or union's
    ends = [0]
    for at, match in enumerate(matches):
        earlier, before, token, after = tokens[at : at + 4]
        if token in CLOSING:
            has_members = token == "{" and {earlier, before} & {"struct", "union"}
            brackets.append("struct" if has_members else token)
        elif token in CLOSING.values():
            brackets.pop()
        declares_member = (brackets[-1:] == ["struct"] and after in ";,[:") or (
            brackets[-2:] == ["struct", "("] and (earlier, before) == ("(", "*")
        )
        if token in names and before not in (".", "->") and not declares_member:
            ends.append(match.end())
    return "_".join(text[start:end] for start, end in zip(ends, [*ends[1:], None], strict=True))


# ---- Joining files -------------------------------------------------------------------------


def read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def included_by(file: Path) -> list[Path]:
    return [locate(file, name) for name in INCLUDE.findall(read(file))]


def locate(includer: Path, name: str) -> Path:
    """Beside the includer, or else in the nearest folder above it, as with -Icsrc."""
    for folder in includer.parents:
        if (folder / name).exists():
            return (folder / name).resolve()
    raise FileNotFoundError(f"{includer} includes {name}, which does not exist")


def reached_from(file: Path, found: list[Path]) -> list[Path]:
    """Appends the file and its headers, in the order in which a compiler finishes them."""
    if file not in found:
        found.append(file)
        for header in included_by(file):
            reached_from(header, found)
        found.append(found.pop(found.index(file)))
    return found


def label(file: Path, root: Path) -> str:
    return re.sub(r"\W", "_", file.relative_to(root).with_suffix("").as_posix())


def flatten(file: Path, root: Path, present: set[Path], stand_ins: dict[Path, str]) -> str:
    """The file with its headers in place, except for those `present`, to which this adds."""
    if file in present or file in stand_ins:
        return stand_ins.get(file, "")
    text = read(file)
    if ONCE in text:
        present.add(file)
    body = f"\n/* ==== {file.relative_to(root).as_posix()} ==== */\n"
    branches = [present]  # what an #if includes is not sure to be there after it
    for line in text.replace(ONCE, "").splitlines(keepends=True):
        if re.match(r"\s*#\s*(el|endif)", line):
            branches.pop()
        if re.match(r"\s*#\s*(el|if)", line):
            branches.append(set(branches[-1]))
        match = INCLUDE.match(line)
        body += flatten(locate(file, match[1]), root, branches[-1], stand_ins) if match else line
    guard = f"CMLP_HAS_{label(file, root).upper()}"
    return f"#ifndef {guard}\n#define {guard}{body}#endif\n" if ONCE in text else body


def directives(template: str, names: Iterable[str]) -> str:
    return "".join(template.format(name) + "\n" for name in sorted(names))


def enclose(text: str, clashing: set[str], shared: str) -> str:
    """Keeps a unit's macros, and the names that it has in common with another, to itself."""
    # A macro would also rename the members of shared structs, so such names first step aside.
    members = clashing & members_used(shared + text) & set(tokens_of(shared))
    text = rename_all_but_members(text, members)
    renamed = clashing - members | {f"{name}_" for name in members}
    macros = macros_of(text) | renamed
    hidden = macros & macros_of(shared)
    saved = hidden | macros & set(DEFAULT.findall(text))
    return (
        directives('#pragma push_macro("{0}")', saved)
        + directives("#undef {0}", hidden)
        + directives("#define {0} CMLP_OWN({0})", renamed)
        + text
        + directives("#undef {0}", macros)
        + directives('#pragma pop_macro("{0}")', saved)
    )


def shared_headers(plain: list[Path], engine_of: dict[Path, Path]) -> list[Path]:
    """What the targets include before their engine, and what a plain unit has in common with
    another, or with an engine."""
    users = Counter(h for file in {*plain, *engine_of.values()} for h in reached_from(file, []))
    common = [h for file in plain for h in reached_from(file, []) if users[h] > 1]
    preludes = [h for file in engine_of for h in included_by(file)[:-1]]
    return [header for header in common + preludes if ONCE in read(header)]


def separate(texts: dict[Path, str], engines: list[Path], shared: str) -> dict[Path, str]:
    """Encloses each text. An engine's names all clash, with its own other copies."""
    macros: dict[str, Macro] = {}
    # A struct that a shared header only announces belongs to the unit that completes it.
    owners = Counter(private_names(shared, macros) - set(OPAQUE.findall(shared)))
    names = {file: private_names(text, dict(macros)) for file, text in texts.items()}
    owners.update(name for file in [*texts, *engines] for name in names[file])
    return {
        file: enclose(text, {name for name in names[file] if owners[name] > 1}, shared)
        for file, text in texts.items()
    }


def amalgamate(root: Path) -> str:
    """The text of cmlp.c. A target's engine is the last header that it includes."""
    units = sorted(path for path in root.rglob("*.c") if "CMakeFiles" not in path.parts)
    engine_of = {file: included_by(file)[-1] for file in units if file.parent.name == "targets"}
    engines = sorted(set(engine_of.values()))
    present = {root / "cmlp.h"}
    headers = shared_headers([file for file in units if file not in engine_of], engine_of)
    shared = "".join(flatten(header, root, present, {}) for header in headers)

    numbers = {engine: number for number, engine in enumerate(engines, 1)}
    stand_ins = {engine: INCLUDE_ENGINE.format(number) for engine, number in numbers.items()}
    texts = {file: flatten(file, root, set(present), stand_ins) for file in units}
    texts |= {file: flatten(file, root, set(present), {}) for file in engines}
    features = {name for text in texts.values() for name in FEATURE_MACRO.findall(text)}
    texts = {file: FEATURE_MACRO.sub("", text) for file, text in texts.items()}
    texts = separate(texts, engines, read(root / "cmlp.h") + shared)

    units.sort(key=lambda file: "<windows.h>" in texts[file])  # last, as it takes many names
    return "".join(
        [
            HEAD,
            directives("#ifndef {0}\n#define {0}\n#endif", features),
            SETTINGS,
            shared,
            *(UNIT.format(label(file, root), texts[file]) for file in units),
            *(f"\n#elif CMLP_ENGINE == {n}\n{texts[engine]}" for engine, n in numbers.items()),
            "#endif\n",
        ]
    )


def write_library(sources: str | PathLike[str], folder: str | PathLike[str]) -> None:
    root = Path(sources).resolve()
    files = {"cmlp.c": amalgamate(root), "cmlp.h": read(root / "cmlp.h")}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(folder, name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write_library(*sys.argv[1:])
