"""The `streamid` command. Each command's file imports its work lazily, so `--help` and `check` never load Numba."""

import sys

import typer

from streamid.cli import backtest, backup, check, demo, identify, init, lab, replay, run, train
from streamid.errors import InputError, RunError

app = typer.Typer(
    help="A soft sensor: plant readings and late lab results in over MQTT, forecasts out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    init.init,
    check.check,
    backtest.backtest,
    train.train,
    run.run,
    replay.replay,
    identify.identify,
    backup.backup,
    backup.move,
):
    app.command()(command)
app.add_typer(lab.app, name="lab")


def main() -> None:
    try:
        app()
    except (InputError, RunError) as error:
        print(f"streamid: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
