"""The `loadertop` command. Each subcommand is one module, imported only when it is used."""

from __future__ import annotations

import os
import sys
from importlib import import_module

import click

import loadertop
from loadertop.cli.errors import say
from loadertop.cli.sparing import keep_numpy_to_one_thread

_COMMANDS = ("run", "demo", "runs", "attach", "replay", "report", "compare", "export", "whatif", "bench", "tune")
_STARTING_JOBS = ("run", "demo", "bench", "tune")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = (
            import_module(f"loadertop.cli.{cmd_name}").command if cmd_name in _COMMANDS else None
        )
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_own = not args or args[0] in (*_COMMANDS, "-h", "--help", "--version")
        if args and args[0] in _COMMANDS and args[0] not in _STARTING_JOBS:
            keep_numpy_to_one_thread()
        return super().parse_args(ctx, (args or ["--help"]) if is_own else ["run", *args])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[RUN OPTIONS] script.py [ARGS]..."]


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(loadertop.__version__, prog_name="loadertop")
def _group() -> None:
    """top for PyTorch data loading. Runs a training script as it is, shows every worker, and records the run.

    \b
      loadertop train.py --epochs 3
      loadertop -m package.train
      loadertop -- torchrun --nproc-per-node 2 train.py

    `loadertop run --help` lists the run options.
    """


def main() -> None:
    try:
        loadertop._require_supported_platform()
    except OSError as error:
        say(str(error))
        sys.exit(2)
    try:
        code = _group.main(prog_name="loadertop", standalone_mode=False)
        if sys.stdout is not None:
            sys.stdout.flush()
    except click.ClickException as error:
        say(" ".join(error.format_message().split("\n")).replace("\t", ""))
        code = 2
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    sys.exit(code or 0)
