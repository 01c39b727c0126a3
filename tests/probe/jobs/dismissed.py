"""torch terminates a worker that will not leave. Each scenario then stays in the shutdown until the test lets it go."""

from functools import partial
from pathlib import Path

from kit import SCENARIOS, Numbers, forked, join, named, play, scenario, wait_for, with_a_stubborn_worker


def slow_to_shut_down(name):
    iterator = with_a_stubborn_worker(name)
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
    slow_to_shut_down("by_the_loop").clear()


@scenario
def inside_another():
    """Where the garbage collector may end an abandoned iterator."""
    held = slow_to_shut_down("inside_another")
    list(named("another", Numbers(1, lambda index: held.clear())))


if __name__ == "__main__":
    for pid in [forked(partial(play, each)) for each in SCENARIOS]:
        join(pid)
