"""The command line: `python -m fastak doctor`."""

from __future__ import annotations

import argparse

from fastak.backend import doctor


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fastak")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="check the GPU and cuDNN, and say what to do about a fault")
    parser.parse_args()
    for line in doctor.report():
        print(line, flush=True)


if __name__ == "__main__":
    main()
