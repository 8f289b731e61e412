"""Builds the Go engine into the package. It needs the whole repository, Go and a C compiler."""

import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


class WithEngine(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildEngine(build_ext):
    def run(self) -> None:
        if not shutil.which("go"):
            raise SystemExit("building millrace needs Go, which is not on PATH; install it, or install from a wheel")
        library = Path("src" if self.inplace else self.build_lib, "millrace/engine.so").resolve()
        # DuckDB's symbols stay hidden, or they could bind to those of the duckdb package in the same process.
        linker = "-s -extldflags=-Wl,--exclude-libs,ALL" if sys.platform == "linux" else "-s"
        flags = ["-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-tags=duckdb_arrow", f"-ldflags={linker}"]
        subprocess.run(["go", "build", *flags, "-o", library, "./engine"], check=True)
        library.with_suffix(".h").unlink(missing_ok=True)


class AnyPython(bdist_wheel):
    """The engine is loaded with ctypes, so one wheel serves every Python on its platform."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(distclass=WithEngine, cmdclass={"build_ext": BuildEngine, "bdist_wheel": AnyPython})
