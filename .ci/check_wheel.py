"""Fails if a wheel is too large, or lacks a file of the package or of the C library."""

import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]
MOST_BYTES = 2_000_000
SHIPPED = {
    "cmlp": ["**/*.py", "**/*.pyi", "*.pxd", "py.typed"],
    "csrc": ["**/*.[ch]", "CMakeLists.txt"],
}


def expected_files() -> set[str]:
    return {
        Path("cmlp", path.relative_to(ROOT)).as_posix().replace("cmlp/cmlp/", "cmlp/")
        for folder, patterns in SHIPPED.items()
        for pattern in patterns
        for path in (ROOT / folder).glob(pattern)
    }


def check(wheel: Path) -> None:
    with ZipFile(wheel) as archive:
        if missing := expected_files() - set(archive.namelist()):
            sys.exit(f"{wheel.name} lacks {', '.join(sorted(missing))}")
    size = wheel.stat().st_size
    if size >= MOST_BYTES:
        sys.exit(f"expected {wheel.name} to be under {MOST_BYTES:,} bytes; it has {size:,}")
    print(f"{wheel.name}: {size:,} bytes")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        check(Path(name))
