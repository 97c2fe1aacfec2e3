"""Where the package keeps the `troupe` program and the shipped configs."""

import os
from pathlib import Path

PACKAGE = Path(__file__).parent
PROGRAM = PACKAGE / "bin" / "troupe"
CONFIGS = PACKAGE / "share" / "troupe" / "configs"


def environment() -> dict[str, str]:
    """If the program will load the library of Open MPI's wheel, it must find that mpirun too."""
    variables = dict(os.environ)
    libraries = (PACKAGE / "../../..").resolve()
    if (libraries / "libmpi.so.40").exists():
        variables["PATH"] = os.pathsep.join([str(libraries.parent / "bin"), *os.get_exec_path()])
    return variables
