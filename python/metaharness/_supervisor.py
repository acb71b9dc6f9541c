"""A script that runs the program, and interrupts it when the caller asks for that or dies.

Usage: _supervisor.py FOLDER PROGRAM ARGUMENT...

Each byte on stdin is one interrupt, and so is the end of stdin. FOLDER is removed at the end.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import threading


def pass_on_interrupts(program: subprocess.Popen[bytes]) -> None:
    while True:
        byte = os.read(0, 1)
        program.send_signal(signal.SIGINT)
        if not byte:
            return


def main() -> int:
    folder, *command = sys.argv[1:]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as program:
        threading.Thread(target=pass_on_interrupts, args=(program,), daemon=True).start()
    shutil.rmtree(folder, ignore_errors=True)
    return program.returncode if program.returncode >= 0 else 128 - program.returncode


if __name__ == "__main__":
    sys.exit(main())
