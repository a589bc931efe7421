#!/usr/bin/env python3
"""Rewrites the tables in src/arch/tables from the kernel's headers for all machines.

usage: scripts/update-arch-tables.py linux-libc-dev_VERSION_all.deb

Debian 13 and later have every machine's headers in that one package. The table of a machine that
the package lacks is left as it is. Needs dpkg-deb, cc and the GNU C library.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

TABLES = Path(__file__).resolve().parent.parent / "src/arch/tables"
sys.dont_write_bytecode = True
sys.path.append(str(TABLES))
from generate_calls import FAMILIES  # noqa: E402

# For each table: the kernel's name of the architecture, and its ways to read the numbers, each as
# a header and the macros that it wants.
ERRORS = {
    "generic": "x86",
    **{name: name for name in ["alpha", "mips", "parisc", "powerpc", "sparc"]},
}
SYSCALLS = {
    "alpha": ("alpha", ["unistd_32.h"]),
    "arm": ("arm", ["unistd.h __ARM_EABI__"]),
    "arm64": ("arm64", ["unistd_64.h"]),
    "i386": ("x86", ["unistd_32.h"]),
    "loongarch32": ("loongarch", ["unistd_32.h"]),
    "loongarch64": ("loongarch", ["unistd_64.h"]),
    # The three conventions of MIPS have numbers of their own, so one table serves them all.
    "mips": (
        "mips",
        [
            "unistd_o32.h __NR_Linux=4000",
            "unistd_n64.h __NR_Linux=5000",
            "unistd_n32.h __NR_Linux=6000",
        ],
    ),
    "parisc": ("parisc", ["unistd_32.h"]),
    "parisc64": ("parisc", ["unistd_64.h"]),
    "ppc": ("powerpc", ["unistd_32.h"]),
    "ppc64": ("powerpc", ["unistd_64.h"]),
    "riscv32": ("riscv", ["unistd_32.h"]),
    "riscv64": ("riscv", ["unistd_64.h"]),
    "s390": ("s390", ["unistd_32.h"]),
    "s390x": ("s390", ["unistd_64.h"]),
    "sparc": ("sparc", ["unistd_32.h"]),
    "sparc64": ("sparc", ["unistd_64.h"]),
    "x86_64": ("x86", ["unistd_64.h"]),
}
NOT_CALLS = re.compile(r"[A-Z_]+|Linux|syscalls|(reserved|unused)\d+")
# What the headers want from a compiler. SPARC's 64-bit termios has the same size on any host.
PREDEFINED = ["-D__LITTLE_ENDIAN__", "-D__MIPSEL__", "-D_MIPS_SIM=1", "-D_MIPS_SZLONG=32"]
PREDEFINED += ["-D__sparc__", "-D__arch64__"]
PREDEFINED += ["-D__SIZEOF_LONG__=4", "-D__SIZEOF_POINTER__=4", "-D__CHAR_BIT__=8"]
WANTED_CONSTANTS = Path(__file__).with_name("arch-constants.txt")


class Headers:
    def __init__(self, root: Path, version: str) -> None:
        self.root, self.version = root, version

    def folder(self, arch: str) -> Path:
        return self.root / "usr/lib/linux/uapi" / arch

    def has(self, arch: str, header: str) -> bool:
        return not header.startswith("asm/") or (self.folder(arch) / header).exists()

    def macros(self, arch: str, header: str, *defines: str) -> dict[str, str]:
        """The macros that the header leaves defined, in the order of their definitions."""
        command = [
            "cpp",
            "-dD",
            "-P",
            "-undef",
            "-nostdinc",
            *(f"-D{define}" for define in defines),
        ]
        command += [f"-I{self.folder(arch)}", f"-I{self.root}/usr/include", "-"]
        text = subprocess.check_output(command, input=f"#include <asm/{header}>\n", text=True)
        return dict(re.findall(r"^#define (\w+) (.+)$", text, re.MULTILINE))

    def evaluate(self, arch: str, headers: list[str], expressions: list[str]) -> list[int | None]:
        """Each expression's low 32 bits, or None if the machine lacks its first macro."""
        source = [f"#include <{header}>" for header in headers] + ["const long long values[] = {"]
        for expression in expressions:
            first = re.findall(r"[A-Za-z_]\w+", expression)[0]
            source += [f"#ifdef {first}", f"(unsigned)({expression}),", "#else", "-1,", "#endif"]
        # A library of the same name would not be loaded again.
        library = Path(tempfile.mkdtemp(dir=self.root)) / "values.so"
        command = ["cc", "-xc", "-w", "-shared", "-undef", "-nostdinc", "-o", str(library), "-"]
        command += [f"-I{self.folder(arch)}", f"-I{self.root}/usr/include", *PREDEFINED]
        subprocess.run(command, input="\n".join([*source, "};"]), text=True, check=True)
        values = (ctypes.c_longlong * len(expressions)).in_dll(ctypes.CDLL(str(library)), "values")
        return [None if value < 0 else value for value in values]

    def write_lines(self, table: str, origin: str, body: list[str]) -> None:
        lines = [f"# From {origin} of Linux {self.version}, as in Debian's linux-libc-dev."]
        lines += ["# Written by scripts/update-arch-tables.py.", *body]
        (TABLES / f"{table}.txt").write_text("\n".join(lines) + "\n", encoding="ascii")

    def write(self, table: str, origin: str, rows: dict[int, str]) -> None:
        self.write_lines(table, origin, [f"{key} {text}" for key, text in sorted(rows.items())])


def value_of(expression: str, macros: dict[str, str]) -> int:
    """The headers need no more than sums of numbers and macros."""
    terms = re.findall(r"\w+", expression)
    return sum(value_of(macros[term], macros) if term in macros else int(term, 0) for term in terms)


def library_messages() -> dict[str, str]:
    libc = ctypes.CDLL(None)
    libc.strerrorname_np.restype = libc.strerrordesc_np.restype = ctypes.c_char_p
    pairs = [
        (libc.strerrorname_np(number), libc.strerrordesc_np(number)) for number in range(1, 4096)
    ]
    messages = {name.decode(): message.decode() for name, message in pairs if name}
    return messages | {"EDEADLOCK": messages["EDEADLK"]}


def update_errors(headers: Headers, table: str, arch: str) -> None:
    messages = library_messages()
    rows: dict[int, str] = {}
    macros = headers.macros(arch, "errno.h")
    for alias, name in macros.items():  # PA-RISC's ECANCELLED is others' ECANCELED
        if alias in messages:
            messages.setdefault(name, messages[alias])
    for name, value in macros.items():
        if name.startswith("E") and value.isdigit():
            rows.setdefault(int(value), f"{name} {messages.get(name, f'Unknown error {value}')}")
    headers.write(f"errno_{table}", f"{arch}'s asm/errno.h", rows)


def update_syscalls(headers: Headers, table: str, arch: str, readings: list[str]) -> None:
    rows: dict[int, str] = {}
    files = [reading.split()[0] for reading in readings]
    if not all((headers.folder(arch) / "asm" / file).exists() for file in files):
        print(f"kept syscalls_{table}.txt: Linux {headers.version} has no such machine")
        return
    for reading in readings:
        macros = headers.macros(arch, *reading.split())
        for macro, expression in macros.items():
            call = re.fullmatch(r"__(?:ARM_)?NR_(\w+)", macro)
            if call and not NOT_CALLS.fullmatch(call[1]):
                rows.setdefault(value_of(expression, macros), call[1])
    headers.write(
        f"syscalls_{table}", f"{arch}'s " + ", ".join(f"asm/{file}" for file in files), rows
    )


def constant_line(name: str, mask: str, values: dict[str, int | None], is_choice: bool) -> str:
    """The name, the commonest value, and the machines that differ."""

    def show(value: int | None) -> str:
        if value is None:
            return "-"
        return (str(value) if is_choice and value < 4096 else hex(value)) + mask

    usual = Counter(values.values()).most_common(1)[0][0]
    others = [f"{family}={show(value)}" for family, value in values.items() if value != usual]
    return " ".join([name, show(usual), *others])


def constant_group(headers: Headers, paragraph: str) -> list[str]:
    title, names = paragraph.split("\n", 1)
    group, kind, prefix, *files = title.split()
    parts = re.findall(r"(\w+)(?:=([^/\s]+))?(/\w+)?", names)
    expressions = [expression or prefix.strip("-") + name for name, expression, _ in parts]
    by_family = {}
    for family in FAMILIES:
        own = [file for file in files if headers.has(family, file)]
        by_family[family] = headers.evaluate(family, own, expressions)
    lines = [f"[{group}] {kind}"]
    for i, (name, _, mask) in enumerate(parts):
        values = {family: by_family[family][i] for family in FAMILIES}
        if set(values.values()) == {None}:
            sys.exit(f"no machine has {expressions[i]}")
        lines.append(constant_line(name, mask, values, kind == "choice"))
    return lines


def update_constants(headers: Headers) -> None:
    text = re.sub(r"(?m)^#.*\n", "", WANTED_CONSTANTS.read_text(encoding="ascii"))
    groups = [constant_group(headers, paragraph) for paragraph in text.strip().split("\n\n")]
    headers.write_lines("constants", "the headers", [line for group in groups for line in group])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    package = sys.argv[1]
    version = subprocess.check_output(["dpkg-deb", "--field", package, "Version"], text=True)
    with tempfile.TemporaryDirectory() as root:
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
        headers = Headers(Path(root), version.split("-")[0])
        for table, arch in ERRORS.items():
            update_errors(headers, table, arch)
        for table, (arch, readings) in SYSCALLS.items():
            update_syscalls(headers, table, arch, readings)
        update_constants(headers)


if __name__ == "__main__":
    main()
