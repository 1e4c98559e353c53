"""The `zgrid` command, also as `python -m zgrid`."""

import signal
import sys

from zgrid import _native


def main() -> None:
    """Runs the command, and exits with its code."""
    # Python's handler only sets a flag, which nobody would look at before the command ends.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["zgrid", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
