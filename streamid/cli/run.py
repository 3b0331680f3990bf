import gc

from streamid.cli.arguments import ConfigFile, Group, load


def run(config: ConfigFile, group: Group = None) -> None:
    """Run the daemon. SIGHUP reloads the config, and SIGTERM stops it cleanly."""
    load(config, group)  # a wrong config is answered before anything slow is imported
    gc.disable()  # until the models are restored: nearly all that start-up makes is kept
    from streamid.live.service import serve

    serve(lambda: load(config, group))
