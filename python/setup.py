"""Builds the Go engine into the package. It needs the whole repository, Go and a C compiler."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class WithEngine(Distribution):
    def has_ext_modules(self) -> bool:
        return True


def link_duckdb(library: Path, scratch: Path) -> None:
    """Make a shared library of the DuckDB that the Go module brings.

    Linux can load a Go library only if it has little thread-local storage, and DuckDB has 130 KB.
    """
    package = "go.duckdb.org/libduckdb/linux-" + subprocess.check_output(["go", "env", "GOARCH"], text=True).strip()
    folder = Path(subprocess.check_output(["go", "list", "-f", "{{.Dir}}", package], text=True).strip())
    core = folder / "libduckdb_static.a"
    extensions = sorted(set(folder.glob("*.a")) - {core})
    (scratch / "exports").write_text("{ global: duckdb_*; local: *; };")
    link = ["-shared", "-s", f"-Wl,-soname,{library.name},-Bsymbolic,--version-script={scratch / 'exports'}"]
    archives = ["-Wl,--whole-archive", core, "-Wl,--no-whole-archive,--start-group", *extensions, "-Wl,--end-group"]
    # The Go module does this itself only when it links DuckDB statically. It must follow DuckDB's own constructors.
    (scratch / "start.c").write_text(
        "int duckdb_register_static_extensions(void);\n"
        "__attribute__((constructor)) static void start(void) { duckdb_register_static_extensions(); }\n"
    )
    inputs = [*folder.glob("*.c"), *archives, scratch / "start.c", "-lstdc++", "-lm", "-ldl", "-lpthread"]
    subprocess.run([os.environ.get("CC", "cc"), "-fPIC", *link, "-o", library, *inputs], check=True)
    (scratch / "libduckdb.so").symlink_to(library)


class BuildEngine(build_ext):
    def run(self) -> None:
        if not shutil.which("go"):
            raise SystemExit("building millrace needs Go, which is not on PATH; install it, or install from a wheel")
        library = Path("src" if self.inplace else self.build_lib, "millrace/engine.so").resolve()
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-tags=duckdb_arrow", "-ldflags=-s"]
        with tempfile.TemporaryDirectory() as scratch:
            if sys.platform == "linux":
                link_duckdb(library.with_name("libmillrace_duckdb.so"), Path(scratch))
                flags[-2:] = ["-tags=duckdb_arrow,duckdb_use_lib", "-ldflags=-s -r $ORIGIN"]
            env = os.environ | {"LIBRARY_PATH": scratch}
            subprocess.run(["go", "build", *flags, "-o", library, "./engine"], env=env, check=True)
        library.with_suffix(".h").unlink(missing_ok=True)


class AnyPython(bdist_wheel):
    """The engine is loaded with ctypes, so one wheel serves every Python on its platform."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(distclass=WithEngine, cmdclass={"build_ext": BuildEngine, "bdist_wheel": AnyPython})
