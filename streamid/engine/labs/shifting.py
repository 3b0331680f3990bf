"""`lab_shift`, for a lab whose times are off. A result keeps the time that was sent, and the shift beside it."""

from msgspec.structs import replace

from streamid.config.plant import ModelSpec
from streamid.engine.archive import Archive, Result
from streamid.engine.issued import NOT_ISSUED
from streamid.engine.records import Lab


def shift_of(lab: Lab, spec: ModelSpec) -> int:
    return 0 if lab.has_true_time else spec.of_output(lab.output).lab_shift


def shifted(lab: Lab, spec: ModelSpec) -> Lab:
    """For a message as it comes. Its report time moves later with it but never earlier, which could flatter a score."""
    shift = shift_of(lab, spec)
    if shift == lab.shift:
        return lab
    return replace(lab, shift=shift, reported_at=lab.reported_at and lab.reported_at + max(shift, 0))


def shift_stored(name: str, spec: ModelSpec, archive: Archive, results: list[Result]) -> None:
    """Brings stored results in line with the setting. Each that moves is judged and forecast again."""
    for result in results:
        if all(lab.shift == shift_of(lab, spec) for lab in result.versions):
            continue
        old_row = result.lab.taken // spec.every
        result.versions = [replace(lab, shift=shift_of(lab, spec)) for lab in result.versions]
        result.outranked = tuple(replace(lab, shift=shift_of(lab, spec)) for lab in result.outranked)
        result.trusted = result.accepted or None
        result.forecast = NOT_ISSUED
        result.has_forecast = False
        archive.save_result(name, result)
        # The readings keep their own times. Those that the new time lacks come from history, or from `train`.
        if (window := archive.window(name, result)) is not None:
            moved = (result.lab.taken // spec.every - old_row) * spec.every
            archive.save_window(name, result, window.aged(moved))
