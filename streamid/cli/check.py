from typing import Annotated

import typer

from streamid.cli.arguments import ConfigFile, Group, listening_seconds, load

Listen = Annotated[str | None, typer.Option(metavar="10s", help="Show what arrives for each input. Publishes nothing.")]


def check(config: ConfigFile, listen: Listen = None, group: Group = None) -> None:
    """Validate a config with the daemon's own loader."""
    duration = None if listen is None else listening_seconds(listen)
    settings = load(config, group)
    print(f"{config}: ok")
    for name, model in settings.model.items():
        inputs = f"{len(model.inputs)} input{'s' * (len(model.inputs) > 1)}"
        print(f"  {name}: {inputs} -> {', '.join(model.outputs)}, every {model.every / 1e6:g} s")
    if duration is not None:
        from streamid.live.mqtt.listen import check_inputs

        check_inputs(settings, duration)
