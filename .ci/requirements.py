"""Prints the requirements in setup.cfg, with those of the extras named on the command line."""

import configparser
import sys

config = configparser.ConfigParser()
config.read("setup.cfg")
extras = [config["options.extras_require"][name] for name in sys.argv[1:]]
print(*" ".join([config["options"]["install_requires"], *extras]).split(), sep="\n")
