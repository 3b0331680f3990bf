from streamid.cli.arguments import ConfigFile, Group, load


def check(config: ConfigFile, group: Group = None) -> None:
    """Validate a config with the daemon's own loader."""
    settings = load(config, group)
    print(f"{config}: ok")
    for name, model in settings.model.items():
        inputs = f"{len(model.inputs)} input{'s' * (len(model.inputs) > 1)}"
        print(f"  {name}: {inputs} -> {', '.join(model.outputs)}, every {model.every / 1e6:g} s")
