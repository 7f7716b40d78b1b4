"""The clock that time limits are measured on. Tests replace `now`."""

import time

now = time.monotonic
