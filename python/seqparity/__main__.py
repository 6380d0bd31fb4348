"""The `seqparity` command, which is mostly the program that comes with the package."""

import os
import signal
import sys

from . import _command
from ._paths import PROGRAM


def main() -> None:
    status = _command.run(sys.argv[1:])
    if status is not None:
        sys.exit(status)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PROGRAM, ["seqparity", *sys.argv[1:]])


if __name__ == "__main__":
    main()
