"""The daemon: MQTT connections, the loop, metrics and HTTP."""
