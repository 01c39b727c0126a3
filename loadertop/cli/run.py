"""`loadertop run`, which is also what `loadertop script.py` means."""

from __future__ import annotations

from typing import Any

import click

from loadertop.cli.errors import UserError, say
from loadertop.cli.job import Job, parse_job
from loadertop.cli.options import RunFlags, run_options
from loadertop.cli.terminal import has_terminal

JOB_WORDS = "loadertop.job"


class JobCommand(click.Command):
    """Splits the job's words off first: click would take a `--` or an option of the script's for its own."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with_value = {name for param in self.params if not getattr(param, "is_flag", False) for name in param.opts}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] not in ("-", "--") and args[at][:2] != "-m":
            at += 2 if args[at] in with_value else 1
        words = args[at:]
        if words and words[0].startswith("-m") and words[0] != "-m":
            words = ["-m", words[0][2:], *words[1:]]
        ctx.meta[JOB_WORDS] = words
        return super().parse_args(ctx, args[:at])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS] (script.py | -m MODULE | -- COMMAND) [ARGS]..."]


@click.command("run", cls=JobCommand)
@run_options
@click.pass_context
def command(ctx: click.Context, /, **options: Any) -> int:
    """Run a job, show its loaders and record them.

    The job is not edited, and loadertop exits with its exit code. All after the script's name is the script's.
    """
    flags = RunFlags(**options)
    return run_job(parse_job(ctx.meta[JOB_WORDS], flags.python), flags)


def run_job(job: Job, flags: RunFlags) -> int:
    from loadertop.recorder.launch import Orders, RunOptions
    from loadertop.recorder.outcomes import StartError

    if flags.settings:
        changes = ", ".join(f"{name}={value}" for name, value in flags.settings.items())
        whose = "every DataLoader" if flags.loader is None else f"each DataLoader with '{flags.loader}' in its name"
        say(f"setting {changes} on {whose}. That may change the order of batches, and random streams")
    elif flags.loader is not None or flags.force:
        raise UserError(f"{'--force' if flags.force else '--loader'} only applies to --set, and there is none")
    orders = Orders(flags.settings, flags.loader or "", flags.force)
    options = RunOptions(job.typed, job.title, flags.output, flags.stall_after, flags.run_id, orders, flags.watched)
    try:
        if flags.headless or not has_terminal():
            from loadertop.cli.headless import run_headless

            return run_headless(job, options, flags)
        from loadertop.cli.watched import run_with_screen

        return run_with_screen(job, options, flags)
    except StartError as error:
        raise UserError(str(error)) from None
