"""`tune`: predicts from one short run, and confirms the most promising settings with a few more."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from loadertop.analysis import matching, units
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.prediction import search
from loadertop.analysis.prediction.costs import Settings
from loadertop.analysis.prediction.forecaster import Forecaster
from loadertop.analysis.prediction.measuring import Unpredictable
from loadertop.analysis.prediction.outlook import as_arguments
from loadertop.analysis.recording import Recording
from loadertop.analysis.snapshot import Snapshot
from loadertop.bench.tune_trial import TrialRun, run_trial
from loadertop.recorder.launch import RunOptions

_LEAST_BATCHES = 20
_LEAST_ROUNDS = 6
# A trial that has not had enough batches by this many times its seconds, and a minute, is judged as it is.
_PATIENCE = 10
# One that shows no loader at all is stopped after this many times its seconds, or it would train to the end.
_START_PATIENCE = 40
_EVALUATIONS = ("validation: ", "test: ", "predict: ")
_REPEAT_MARK = re.compile(r"( #\d+)+$")


class TuneError(Exception):
    """The message is one line for the user."""


@dataclass(frozen=True)
class Trial:
    changes: dict[str, int | bool]  # from the script's own settings
    run: TrialRun
    rate: float | None = None
    wait_share: float | None = None
    predicted: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Plan:
    argv: Sequence[str]
    options: RunOptions
    seconds: float
    most_trials: int
    may_reorder: bool


class Tuner:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._name = plan.options.orders.loader
        self._tried: dict[Settings, Trial] = {}
        self._forecasters: dict[Settings, Forecaster] = {}
        self._whole_s = 0.0
        self.loader: LoaderView
        self.counted = "samples"
        self.is_whole = False  # the script ends by itself within a trial, so whole runs are compared

    def trials(self) -> Iterator[Trial]:
        """The first is of the script as it is."""
        first = self._baseline()
        yield self._tried[first]
        while len(self._tried) < self._plan.most_trials - 1 and (settings := self._next()) is not None:
            self._tried[settings] = self._try(settings, first)
            yield self._tried[settings]
        if self.winner() is not self._tried[first]:
            # The first trial also warmed the caches for the rest, which is no gain of theirs.
            again = self._try(first, first)
            self._tried[first] = max(self._tried[first], again, key=lambda trial: trial.rate or 0)
            yield again

    @property
    def own(self) -> Trial:
        """The quicker trial of the script as it is."""
        return next(iter(self._tried.values()))

    def arguments(self, trial: Trial) -> str:
        return as_arguments(trial.changes, next(iter(self._tried)))

    def winner(self) -> Trial:
        """The script's own settings unless others are clearly quicker, and then the cheapest near the best."""
        rates = {settings: trial.rate or 0 for settings, trial in self._tried.items()}
        own, best = next(iter(rates)), max(rates.values())
        near = [settings for settings, rate in rates.items() if rate * (1 + search.NEAR) >= best]
        cheapest = min(near, key=lambda each: (not each.in_order, each.num_workers, each.prefetch_factor))
        return self._tried[own if own in near else cheapest]

    def _baseline(self) -> Settings:
        run = run_trial(self._plan.argv, self._plan.options, self._has_enough)
        if run.exit_code:
            raise TuneError(f"the script failed with exit code {run.exit_code}: {_last_words(run)}")
        self.is_whole = run.exit_code == 0
        try:
            self.loader, forecaster = self._read(run)
        except Unpredictable as error:
            raise TuneError(str(error)) from None
        if forecaster.case.is_stream and not self._plan.options.orders.force:
            raise TuneError(
                f"{self.loader.name} reads an IterableDataset, whose data other workers can duplicate or drop. "
                "Add --force if it splits itself among them"
            )
        self._name, self.counted = self.loader.name, forecaster.counted
        self._forecasters[forecaster.current] = forecaster
        self._tried[forecaster.current] = Trial({}, run, *self._measure(self.loader))
        return forecaster.current

    def _next(self) -> Settings | None:
        """By the best trial so far, which has measured what the first could only guess."""
        best = max(self._forecasters, key=lambda settings: self._tried[settings].rate or 0)
        forecaster, own = self._forecasters[best], next(iter(self._tried))
        failed = [settings.num_workers for settings, trial in self._tried.items() if trial.error]
        counts = [count for count in search.worker_counts(forecaster) if count < min(failed, default=1 << 30)]
        chosen = search.recommended(forecaster, may_reorder=self._plan.may_reorder)
        untried = [count for count in counts if best._replace(num_workers=count) not in self._tried]
        # The model is least sure of crowded cores, so the neighbours get a try wherever their range reaches higher.
        more = [count for count in untried if count >= 1.3 * best.num_workers][:1]
        fewer = [count for count in untried if count <= best.num_workers / 1.3][-1:]
        neighbours = sorted((best._replace(num_workers=count) for count in (*more, *fewer)), key=forecaster.rate)
        for candidate in (chosen, *reversed(neighbours)):
            settings = candidate if candidate.num_workers else own._replace(num_workers=0)
            is_new = settings not in self._tried and settings.num_workers in counts
            has_hope = forecaster.predict(settings).high > forecaster.recorded_rate * (1 + 2 * search.NEAR)
            if is_new and (has_hope or candidate is chosen) and not forecaster.shortage(settings):
                return settings
        return None

    def _try(self, settings: Settings, own: Settings) -> Trial:
        changes, options = search.changes(settings, own), self._plan.options
        source = max(self._forecasters, key=lambda each: self._tried[each].rate or 0)
        gain = self._forecasters[source].rate(settings) / self._forecasters[source].recorded_rate
        orders = replace(options.orders, settings=changes, loader=_REPEAT_MARK.sub("", self._name), is_whole_name=True)
        run = run_trial(self._plan.argv, replace(options, orders=orders), self._has_enough)
        trial = Trial(changes, run, predicted=(self._tried[source].rate or 0) * gain)
        if run.exit_code:
            return replace(trial, error=f"exit code {run.exit_code}: {_last_words(run)}")
        if self.is_whole and run.exit_code is None:
            return replace(trial, error="stopped: it took far longer")
        try:
            loader, forecaster = self._read(run)
        except (Unpredictable, TuneError) as error:
            return replace(trial, error=str(error))
        if search.changes(settings, forecaster.current):
            return replace(trial, error="the settings did not take effect")
        self._forecasters[settings] = forecaster
        return Trial(changes, run, *self._measure(loader), trial.predicted)

    def _chosen(self, snapshot: Snapshot) -> LoaderView | None:
        candidates = matching.named(snapshot.loaders, self._name) if self._name else snapshot.loaders
        return matching.narrowed(snapshot, candidates).main_loader

    def _has_enough(self, snapshot: Snapshot) -> bool:
        loader, seconds = self._chosen(snapshot), self._plan.seconds
        if self.is_whole:
            return snapshot.time > 3 * self._whole_s + seconds
        began = min((each.epochs[0].start for each in snapshot.loaders if each.epochs), default=None)
        if snapshot.time >= (_START_PATIENCE * seconds if began is None else began + _PATIENCE * seconds + 60):
            return True
        if loader is None or (not self._name and loader.name.startswith(_EVALUATIONS)):
            return False
        spent, needed = loader.spent, max(_LEAST_BATCHES, _LEAST_ROUNDS * (loader.num_workers or 0))
        running = spent.time - (loader.first_startup if spent.batches else spent.time)
        is_done = bool(self._name and loader.epochs) and snapshot.time - loader.epochs[-1].end >= seconds
        return (running >= seconds or is_done) and spent.batches >= needed

    def _read(self, run: TrialRun) -> tuple[LoaderView, Forecaster]:
        with Recording(run.path) as recording:
            snapshot = recording.snapshot(run.judged_at, is_advised=False)
            loader = self._chosen(snapshot)
            if loader is None:
                which = f"loader with '{self._name}' in its name" if self._name else "loader"
                raise TuneError(
                    f"the script iterated no {which} in {units.duration(snapshot.time)}. Its output is in {run.log}"
                )
            forecaster = recording.forecaster(snapshot, loader.id)
        self._whole_s = self._whole_s or snapshot.time
        return loader, forecaster if self.is_whole else forecaster.prolonged()

    def _measure(self, loader: LoaderView) -> tuple[float, float]:
        """The rate and the wait's share. A long run does not notice its first start, nor the batches made in it."""
        spent = loader.spent
        wait, compute, batches = spent.wait, spent.compute, spent.batches
        if not self.is_whole:
            batches -= min(max(loader.num_workers or 0, 1), batches - 1)
            wait, compute = max(wait - loader.first_startup, 0), compute * batches / spent.batches
        return (spent.samples or spent.batches) * batches / spent.batches / (wait + compute), wait / (wait + compute)


def _last_words(run: TrialRun) -> str:
    with run.log.open("rb") as log:
        log.seek(max(log.seek(0, 2) - 4096, 0))
        lines = log.read().decode(errors="replace").strip().splitlines()
    return f"{lines[-1][:200]} (see {run.log})" if lines else "it printed nothing"
