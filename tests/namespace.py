"""A network of one's own for Ray, from which no packet can leave. Linux only."""

import functools
import subprocess

# `out` looks like the way to the internet, and leads nowhere. What is sent there can be counted.
_SETUP = """
set -e
echo 1 2> /dev/null > /proc/sys/net/ipv6/conf/default/disable_ipv6 || true
ip link set lo up
ip link add out type veth peer name nowhere
ip address add 192.0.2.2/24 dev out
ip link set out up
ip link set nowhere up
ip route add default via 192.0.2.1
"$@"
"""
# The processes have a namespace too, so that none outlives the command, and a session, so that a
# signal to their process group reaches nobody outside.
_UNSHARE = [
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
]
PREFIX = [*_UNSHARE, "setsid", "--wait", "sh", "-c", _SETUP, "sh"]


@functools.cache
def why_not():
    """Empty if a command can be run behind `PREFIX`."""
    try:
        done = subprocess.run([*PREFIX, "true"], capture_output=True, text=True)
    except OSError as error:
        return f"no network namespace can be made here: {error}"
    return f"no network namespace can be made here: {done.stderr}" if done.returncode else ""
