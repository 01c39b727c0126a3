"""Decides which passes belong to one loader, so that a loader rebuilt each epoch stays one."""

from __future__ import annotations

import os
import sys
import weakref
from time import monotonic_ns
from types import CodeType, FunctionType
from typing import Any, Callable, Iterator, NamedTuple

from loadertop.probe.ownership import OWN_FILES, is_users
from loadertop.probe.roles import role_here
from loadertop.probe.session import Channel, Session

_STAND_INS = (("torch", "Subset"), ("accelerate", "IterableDatasetShard"))
# Loaders that differ only in their dataset, as when one is built for each shard.
_MOST_ALIKE = 16
# Those from one site that differ in name or settings, as when a name holds the epoch's number.
_MOST_VARIANTS = 100
# Rows cannot be read without these, so loaders that differ in them are never counted together.
_SHAPING = ("dataset_kind", "num_workers", "persistent_workers", "in_order", "prefetch_factor", "pin_memory")


class Origin(NamedTuple):
    """Where and when a DataLoader or a watcher was made."""

    file: str
    line: int
    time: int


def origin_here(made: object = None) -> Origin:
    """The innermost frame of the user's own code that is not a constructor of `made`."""
    frame: Any = sys._getframe(1)
    fallback = None
    while frame is not None:
        code = frame.f_code
        constructing = code.co_name == "__init__" and code in _constructors(type(made))
        if not constructing and not code.co_filename.startswith(OWN_FILES):
            fallback = fallback or frame
            if is_users(code, frame.f_globals):
                break
        frame = frame.f_back
    frame = frame or fallback
    return Origin(frame.f_code.co_filename if frame else "?", frame.f_lineno if frame else 0, monotonic_ns())


def _constructors(kind: type) -> Iterator[CodeType | None]:
    """Reading a frame's `self` would be surer, but would keep all of its variables alive."""
    for base in kind.__mro__:
        function = vars(base).get("__init__")
        while isinstance(function, FunctionType):
            yield function.__code__
            function = vars(function).get("__wrapped__")


def weakly(value: object) -> Callable[[], object]:
    try:
        return weakref.ref(value)
    except TypeError:
        # Lists and dicts serve as datasets. Holding one would keep its memory, so only its address is kept.
        address = id(value)
        return lambda: address


class Loader:
    def __init__(self, number: int) -> None:
        self.number = number
        self.dataset: Callable[[], object] = lambda: None
        self.source: Callable[[], object] = lambda: None
        self.length: int | None = None
        self.open_passes = 0
        self.last_call = 0
        self.has_delivered = False
        self.quick_calls = 0  # in a row, as the shortcut counts them

    def reads(self, dataset: object, source: object, length: int | None) -> bool:
        if isinstance(self.dataset, weakref.ref):
            return self.dataset() is dataset
        # A freed list's address soon goes to another.
        return self.dataset() == id(dataset) and (length == self.length or self.source() is source)

    def ended_before(self, time: int, has_role: bool) -> bool:
        if has_role:  # frameworks leave passes unfinished, and keep their iterators
            return self.last_call < time
        # An iterator left in a variable outlives its DataLoader, and says nothing of further use.
        return self.last_call < time and (self.open_passes == 0 or (self.has_delivered and self.source() is None))


def find_loader(
    session: Session,
    channel: Channel,
    source: object,
    dataset: object,
    length: int | None,
    origin: Origin,
    name: str | None,
    settings: dict[str, object],
    suffix: str = "",
) -> Loader:
    """The loader that a new pass over `source` belongs to. A new one is announced."""
    role = role_here()
    # A framework builds one loader again from whichever line of the script called it.
    variants = session.loaders.setdefault((suffix, type(dataset).__qualname__, role or (origin.file, origin.line)), {})
    is_one_too_many = len(variants) >= _MOST_VARIANTS and (name, repr(settings)) not in variants
    # Loaders that exist side by side are as many as the job means to have.
    if is_one_too_many and all(
        each.ended_before(origin.time, bool(role)) for each in next(reversed(variants.values()))
    ):
        shown = default_name(dataset, origin)
        session.note(f"{shown} is built with over {_MOST_VARIANTS} names or settings: the rest are counted together.")
        name = f"the rest of {shown}"
        settings = {key: value for key, value in settings.items() if key in _SHAPING or value is None}
    known = variants.setdefault((name, repr(settings)), [])
    loader = next((each for each in known if each.reads(dataset, source, length)), None) or next(
        (each for each in known if each.length == length and each.ended_before(origin.time, bool(role))), None
    )
    if loader is None and len(known) >= _MOST_ALIKE and known[-1].ended_before(origin.time, bool(role)):
        loader = known[-1]
        shown = name or default_name(dataset, origin)
        session.note(f"{shown} is built for many datasets: from the {_MOST_ALIKE}th on, they count as one loader.")
    if loader is None:
        loader = Loader(next(session.serial))
        known.append(loader)
        rank, world_size = _place_in_the_job()
        channel.ring.announce(
            "loader",
            loader=loader.number,
            name=(name or default_name(dataset, origin)) + suffix,
            dataset=dataset_name(dataset),
            length=length,
            file=origin.file,
            line=origin.line,
            rank=rank,
            world_size=world_size,
            settings=settings,
        )
    loader.dataset, loader.source, loader.length = weakly(dataset), weakly(source), length
    loader.has_delivered = False
    return loader


def default_name(dataset: object, origin: Origin) -> str:
    if role := role_here():
        return f"{role}: {dataset_name(dataset)}"
    folder, file = os.path.split(origin.file)
    is_a_cell = os.path.basename(folder).startswith("ipykernel_")  # whose file's name is a checksum
    return f"{dataset_name(dataset)} ({'cell' if is_a_cell else file}:{origin.line})"


def dataset_name(dataset: object) -> str:
    kind = type(dataset)
    if kind.__name__ == "generator":
        return str(dataset.__name__)  # type: ignore[attr-defined]
    if (kind.__module__.partition(".")[0], kind.__name__) in _STAND_INS:
        return dataset_name(dataset.dataset)  # type: ignore[attr-defined]
    return kind.__name__


def _place_in_the_job() -> tuple[int, int | None]:
    """The rank, and how many there are."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank()), int(distributed.get_world_size())
    for names in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
        rank, size = (os.environ.get(name, "")[:9] for name in names)
        if rank.isdecimal():
            return int(rank), int(size) if size.isdecimal() else None
    return 0, None
