import os
from typing import TYPE_CHECKING, Annotated

import typer

from streamid.cli.arguments import listening_seconds
from streamid.cli.files import Labs, OptionalSensors, history_options, print_notes
from streamid.cli.output import file_output
from streamid.errors import InputError

if TYPE_CHECKING:
    from streamid.offline.tables import TableOptions


@history_options
def init(
    options: "TableOptions",
    sensors: OptionalSensors = None,
    labs: Labs = None,
    output: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column that the lab measures. Repeatable.")
    ] = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="The plant's, such as Europe/Berlin.")] = None,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="Listen to this broker instead of files.")] = None,
    listen: Annotated[str, typer.Option(metavar="10s", help="How long to listen to the broker.")] = "10s",
    topic: Annotated[str, typer.Option(metavar="FILTER", help="Where to listen on the broker.")] = "#",
) -> None:
    """Print a commented starting config, from history files or from what a broker carries."""
    if broker is not None and not (sensors or labs or output or timezone):
        file_output().write(_from_broker(broker, listening_seconds(listen), topic))
    elif broker is None and sensors and (labs or output):
        from streamid.offline.starter import suggest_config

        starter = suggest_config(sensors, labs or [], output or [], timezone, options)
        file_output().write(starter.text)
        print_notes(starter.notes)
        if starter.needs_lab_delay and options.lab_delay is None:
            print_notes(["the labs have no reported_at column, so `backtest` and `train` will need --lab-delay"])
    else:
        raise InputError("give either --sensors FILE and --labs FILE, or --broker URL alone")


def _from_broker(url: str, duration: float, topic: str) -> str:
    from streamid.config.loading import build_config
    from streamid.live.mqtt.listen import discover

    prefix = "STREAMID_MQTT__"
    login = {key.removeprefix(prefix).lower(): text for key, text in os.environ.items() if key.startswith(prefix)}
    placeholder = {"any": {"inputs": ["any"], "outputs": ["any"]}}
    config = build_config({"mqtt": login | {"url": url}, "model": placeholder}, origin="--broker")
    return discover(config.mqtt, duration, topic)
