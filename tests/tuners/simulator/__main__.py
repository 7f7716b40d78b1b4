"""Prints what the default tuner does on each simulated machine."""

from tests.tuners.simulator import H100, T4, TASKS, TWO_CORES, recorded, simulate

WORK = [
    ("cifar10", 15),
    ("cifar10", 30),
    ("cifar10", 60),
    ("adult", 30),
    ("million", 10),
    ("million", 30),
]

for machine in (H100, T4, TWO_CORES):
    for name, seconds in WORK:
        found = simulate(TASKS[name](), machine, recorded(name), seconds)
        best, idle = found.best, ", ".join(f"{k} {share:.0%}" for k, share in found.idle.items())
        print(
            f"{machine.name}, {name}, {seconds} s: loss {best.loss:.4f} from {best.family} of "
            f"{best.flops:.2g} flops in {best.total_epochs:.1f} epochs; {len(found.trials)} trials "
            f"in {found.seconds:.1f} s; idle: {idle}"
        )
