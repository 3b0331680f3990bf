"""What is handed to the MQTT client."""

from typing import NamedTuple


class Message(NamedTuple):
    """Its fields are in the order of paho's `publish`."""

    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False
