"""The command line. Private."""

from fastak.cli._main import main
