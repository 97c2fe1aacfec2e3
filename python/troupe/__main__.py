"""The `troupe` command."""

import os
import signal
import sys

from troupe import _command


def main() -> None:
    # Python ignores these, and a program that it starts would too.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execve(_command.PROGRAM, ["troupe", *sys.argv[1:]], _command.environment())


if __name__ == "__main__":
    main()
