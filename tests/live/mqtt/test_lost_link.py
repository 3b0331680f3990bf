"""What a real broker's restart, a restart of the daemon and a reload do to the doubts about readings."""

from streamid.engine.reasons import Cause
from tests.rig import until

TAGS = "streamid/tags"


def causes(loop):
    with loop.daemon.lock:
        forecast = loop.daemon.engine.models["m"].output("y").forecast
    return None if forecast is None else {reason.cause for reason in forecast.reasons}


def test_a_set_point_is_unconfirmed_after_a_restart_of_the_broker_or_the_daemon(rig, caplog):
    with rig.loop(["m"]) as loop:
        rig.peer.publish(TAGS, {"a": 1.0})
        until(lambda: causes(loop) == {Cause.NO_LAB}, 20, lambda: causes(loop))
        rig.broker.stop()
        rig.broker.start()
        until(lambda: Cause.UNCONFIRMED in causes(loop) and loop.daemon.is_connected, 20)
        loop.daemon.reload(loop.config)
        assert Cause.UNCONFIRMED in until(lambda: causes(loop), 20)
        assert "another daemon" not in caplog.text  # a broker that stops sends the daemon its own will
        until(rig.peer.client.is_connected, 20)
        rig.peer.publish(TAGS, {"a": 2.0})
        until(lambda: causes(loop) == {Cause.NO_LAB}, 20, lambda: causes(loop))
    with rig.loop(["m"]) as loop:
        assert Cause.UNCONFIRMED in until(lambda: causes(loop), 20)
