"""torch terminates a worker that will not leave. Each scenario then stays in the shutdown until the test lets it go."""

import signal
import threading
from functools import partial
from pathlib import Path

from kit import SCENARIOS, Numbers, forked, join, named, play, scenario, wait_for


def with_a_stubborn_worker(name):
    def stay(index):
        if index == 1:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            Path(f"{name}.stuck").touch()
            threading.Event().wait()

    iterator = iter(named(name, Numbers(4, stay), num_workers=1))
    next(iterator)
    wait_for(Path(f"{name}.stuck").exists)
    worker = iterator._workers[0]
    terminate = worker.terminate

    def terminate_and_stay():
        terminate()
        worker.join()
        Path(f"{name}.terminated").touch()
        wait_for(Path("go on").exists)

    worker.terminate = terminate_and_stay
    return [iterator]


@scenario
def by_the_loop():
    with_a_stubborn_worker("by_the_loop").clear()


@scenario
def inside_another():
    """Where the garbage collector may end an abandoned iterator."""
    held = with_a_stubborn_worker("inside_another")
    list(named("another", Numbers(1, lambda index: held.clear())))


if __name__ == "__main__":
    for pid in [forked(partial(play, each)) for each in SCENARIOS]:
        join(pid)
