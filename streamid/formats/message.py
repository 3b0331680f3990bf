"""What is handed to the MQTT client."""

from typing import NamedTuple


class Message(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False
