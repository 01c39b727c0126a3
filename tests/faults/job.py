"""A seeded training that notes each step's result in FOLDER/results: `job.py FOLDER [HABIT]...`.

It stops before its last epoch until FOLDER/go appears, so that every fault comes while it runs.
"""

import errno
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

folder, habits = Path(sys.argv[1]), sys.argv[2:]
(folder / "pid.draft").write_text(str(os.getpid()))
(folder / "pid.draft").rename(folder / "pid")

import torch  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

EPOCHS, BATCHES = 4, 20


class Noisy:
    def __len__(self):
        return 4 * BATCHES

    def __getitem__(self, index):
        time.sleep(0.004)
        return torch.randn(8) + index * random.random()


def fail_to_map(event, args):
    """torch maps its shared memory from C++, so only loadertop finds /dev/shm full."""
    if event == "mmap.__new__" and args[1] > 1 << 16 and (folder / "shm-is-full").exists():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fork_again_and_again():
    while not is_done.wait(0.05):
        if pid := os.fork():
            os.waitpid(pid, 0)
        else:
            os._exit(0)


def swap_handler():
    """Around a fork. With a killed worker, torch's would raise inside logging's fork hook and leave its lock held."""
    if threading.current_thread() is threading.main_thread():
        other_handler[0] = signal.signal(signal.SIGCHLD, other_handler[0])


other_handler = [signal.SIG_DFL]
os.register_at_fork(before=swap_handler, after_in_parent=swap_handler)
sys.addaudithook(fail_to_map)
torch.set_num_threads(1)
torch.manual_seed(0)
is_done = threading.Event()
if "forks from threads" in habits:
    threading.Thread(target=fork_again_and_again, daemon=True).start()
weights = torch.randn(8, requires_grad=True)
training = DataLoader(Noisy(), 4, shuffle=True, num_workers=2)
validations = [
    DataLoader(torch.randn(12, 8), 4, shuffle=True),
    DataLoader(torch.randn(12, 8), 4, shuffle=True, num_workers=1, persistent_workers=True),
]
with open(folder / "results", "w", buffering=1) as results:
    for epoch in range(EPOCHS):
        while epoch == EPOCHS - 1 and not (folder / "go").exists():
            time.sleep(0.01)
        for batch in training:
            loss = (batch @ weights).tanh().square().mean()
            weights.data -= 0.01 * torch.autograd.grad(loss, weights)[0]
            print(loss.item(), file=results)
            if "floods its output" in habits:
                print(f"\x1b[1m[bold]{'█' * 300}\r" * 30, "\x1b[", flush=True)
        print([(batch @ weights).sum().item() for each in validations for batch in each], file=results)
    print("done", torch.rand(1).item(), file=results)
is_done.set()
code = 7 + ("has a sitecustomize" in habits and not hasattr(sys, "is_customized"))
if "ends by os._exit" in habits:
    os._exit(code)
sys.exit(code)
