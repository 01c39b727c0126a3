"""The page's findings, stacks and hot spots."""

from __future__ import annotations

from loadertop.analysis import code, units, wording
from loadertop.analysis.loader_view import LoaderView, StallView
from loadertop.analysis.snapshot import Finding, Snapshot
from loadertop.reports.html.markup import Content, Markup, bar, table, tag

_MOST_FINDINGS = 30
_MOST_ROWS = 8
_MOST_FRAMES = 12


def findings(snapshot: Snapshot) -> Markup | None:
    if not snapshot.findings:
        return None
    shown = snapshot.findings[:_MOST_FINDINGS]
    title = units.plural(len(snapshot.findings), "finding")
    title += f", of which the first {len(shown)}" if len(shown) < len(snapshot.findings) else ""
    return tag("div.card", tag("h3", title), [_finding(snapshot, each) for each in shown])


def _finding(snapshot: Snapshot, finding: Finding) -> Markup:
    loader = snapshot.loader(finding.loader)
    facts = (wording.loader_title(snapshot, loader) if loader and snapshot.loaders[1:] else "", wording.cost(finding))
    file, line = finding.evidence.get("file"), finding.evidence.get("line")
    source = (
        snapshot.code_of(finding.loader).around(file, line, 2)
        if isinstance(file, str) and isinstance(line, int)
        else []
    )
    return tag(
        "div.finding",
        tag(
            "p",
            tag("strong", finding.id),
            tag(f"span.flag.{finding.severity}", finding.severity),
            tag("span.quiet", " · ".join(filter(None, facts))),
        ),
        tag("p", finding.summary),
        tag("p", tag("b", "Fix: "), finding.fix),
        tag("pre", [tag("mark" if at == line else "span", f"{at:>4}  {text}") for at, text in source])
        if source
        else None,
    )


def stack(stall: StallView) -> Content:
    frame = code.users_frame(stall.stack)
    if frame is None:
        return None
    rows = [
        tag("span", f"{code.spell(each)}  {(stall.code.line(each.file, each.line) or '').strip()}")
        for each in stall.stack[:_MOST_FRAMES]
    ]
    return tag("details.stack", tag("summary", code.spell(frame)), tag("pre", rows))


def inside(loader: LoaderView) -> Markup | None:
    selection = loader.profile.select()
    if not selection.total and not loader.own_stages:
        return None
    hot = [
        (spot.name, tag("code", (text or "").strip()), [units.percent(spot.share), bar(spot.share, "wait")])
        for spot in selection.lines[:_MOST_ROWS]
        for text in [loader.profile.code.line(spot.file, spot.line)]
    ]
    transforms = [
        (name, [units.percent(share), bar(share, "work")]) for name, share in selection.transforms[:_MOST_ROWS]
    ]
    stages = [
        (" › ".join(stage.path), wording.stage_place(stage), units.count(stage.count), *wording.stage_durations(stage))
        for stage in loader.own_stages
    ]
    return tag(
        "div.card",
        tag("h3", "Inside a fetch"),
        tag("p.quiet", f"Its {split}.") if (split := wording.fetch_split(loader)) else None,
        tag("p.quiet", "Estimated: sampled in the training process.") if hot and loader.profile.is_estimated else None,
        table(("hot line", "source", "time"), hot, (0, 1)) if hot else None,
        table(("transform", "time"), transforms) if transforms else None,
        table(("stage", "in", "calls", "a call", "in all"), stages, (0, 1)) if stages else None,
    )
