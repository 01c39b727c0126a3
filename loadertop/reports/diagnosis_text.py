"""The text report's findings, hot lines and stages."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from loadertop.analysis import units, wording
from loadertop.analysis.loader_view import LoaderView
from loadertop.analysis.snapshot import Snapshot
from loadertop.analysis.units import printable
from loadertop.reports.text import SEVERITY_STYLES, line, table

_MOST_TRANSFORMS = 10


def findings(snapshot: Snapshot) -> Iterator[Text]:
    for finding in snapshot.findings:
        loader = snapshot.loader(finding.loader)
        of = wording.loader_title(snapshot, loader) if loader and len(snapshot.loaders) > 1 else ""
        facts = ", ".join(filter(None, (finding.severity, of, wording.cost(finding))))
        yield line()
        yield Text.assemble(line(finding.id, SEVERITY_STYLES[finding.severity]), line(f" ({facts})"))
        if finding is not snapshot.lead:  # which is the verdict above
            yield from (line(f"  {finding.summary}"), line(f"  Fix: {finding.fix}"))
        yield line(f"  {wording.evidence(finding)}", "dim")
    if snapshot.silenced:
        yield from (line(), line(f"Silenced: {', '.join(dict.fromkeys(each.id for each in snapshot.silenced))}", "dim"))


def inside(loader: LoaderView) -> Iterator[Text]:
    selection = loader.profile.select()
    if split := wording.fetch_split(loader):
        yield from (line(), line(f"  {split}"))
    if selection.total:
        yield line(f"  hot lines{', estimated' * loader.profile.is_estimated}:")
    for spot in selection.lines[:5]:
        source = (loader.profile.code.line(spot.file, spot.line) or "").strip()
        yield Text.assemble(line(f"  {units.percent(spot.share):>6}  {spot.name}"), line(f"  {source}".rstrip(), "dim"))
    if selection.transforms:
        shares = (f"{name} {units.percent(share)}" for name, share in selection.transforms[:_MOST_TRANSFORMS])
        yield line(f"  transforms: {', '.join(shares)}")
    if loader.own_stages:
        yield line()
        rows = [
            (
                " / ".join(stage.path),
                wording.stage_place(stage),
                units.count(stage.count),
                *wording.stage_durations(stage),
            )
            for stage in loader.own_stages
        ]
        yield from table(("stage", "in", "calls", "a call", "in all"), [tuple(map(printable, row)) for row in rows])
