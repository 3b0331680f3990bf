"""The page's lab form, as lab messages. A form is taken whole or not at all."""

import re
from datetime import UTC, tzinfo
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from streamid.engine.inputs.clock import FAR_AHEAD
from streamid.engine.records import Lab
from streamid.engine.snapshot import Filed, ModelView
from streamid.errors import InputError
from streamid.formats.labs import LONGEST_SAMPLE_ID, decode_lab
from streamid.formats.spellings import Spellings
from streamid.values.spelling import DOUBTFUL_NUMBER, split_limit, split_number
from streamid.values.times import iso

LONGEST_COMMENT = 1000


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    """Names a result in the ledger."""

    output: str
    identity: str


class Form(msgspec.Struct, forbid_unknown_fields=True):
    """What the page sends. All but `enter` are about a `stored` result."""

    model: str
    action: Literal["enter", "correct", "retract", "accept"] = "enter"
    stored: Stored | None = None
    sample_id: str = ""
    sampled_at: str = ""  # with no offset, on the plant's clocks. Empty: now
    batch: Annotated[str, msgspec.Meta(max_length=LONGEST_SAMPLE_ID)] = ""
    values: dict[str, str] = {}  # as typed, by output
    comment: Annotated[str, msgspec.Meta(max_length=LONGEST_COMMENT)] = ""
    confirmed: bool = False  # the user has seen the questions


def labs_of(form: Form, model: ModelView, user: str, zone: tzinfo | None, spellings: Spellings, now: int) -> list[Lab]:
    if form.action == "enter":
        labs = [_winning(_at_true_time(lab, model), model) for lab in _results(form, model, zone, spellings, now)]
    elif form.action == "correct":
        labs = _correction(_results(form, model, zone, spellings, now), _stored(form, model), model)
    else:
        labs = [_about(_stored(form, model), model, retract=form.action == "retract")]
    for lab in labs:
        if not (lab.accept or lab.retract) and lab.taken > now + FAR_AHEAD:
            raise InputError("the sampling time is in the future" + (", with `lab_shift` added" if lab.shift else ""))
        if not lab.accept and (refusal := model.refusal(lab)):
            raise InputError(f"{lab.output}: {refusal}")
    return [replace(lab, entered_by=user, comment=form.comment.strip()) for lab in labs]


def _at_true_time(lab: Lab, model: ModelView) -> Lab:
    """Where the lab's times are off, a true one cannot name the sample: the lab may give another sample that time."""
    if lab.sample_id is None and model.spec.of_output(lab.output).lab_shift:
        lab = replace(lab, sample_id=f"page {iso(lab.taken)}")
    return replace(lab, has_true_time=True)


def _winning(lab: Lab, model: ModelView) -> Lab:
    return replace(lab, revision=model.winning_revision(lab))


def _stored(form: Form, model: ModelView) -> Filed:
    found = form.stored and model.result(form.stored.output, form.stored.identity)
    if not found:
        raise InputError(f"there is no such result to {form.action}")
    return found


def _about(stored: Filed, model: ModelView, retract: bool) -> Lab:
    """Its retraction, or else its acceptance."""
    return _winning(replace(stored.lab, reported_at=None, retract=retract, accept=not retract), model)


def _correction(labs: list[Lab], stored: Filed, model: ModelView) -> list[Lab]:
    old = stored.lab
    if [lab.output for lab in labs] != [old.output]:
        raise InputError(f"a correction holds one value, for {old.output}")
    new = replace(labs[0], shift=old.shift, has_true_time=old.has_true_time)  # the form shows the time as it was given
    if (new.sampled_at, new.batch) == (old.sampled_at, old.batch):
        new = replace(new, batch_end=old.batch_end)
    if old.sampled_from is not None:  # a composite sample keeps its length
        new = replace(new, sampled_from=old.sampled_from + (new.sampled_at or 0) - (old.sampled_at or 0))
    new = _winning(new, model)
    found = model.find(new)
    if found is not None and found.identity == stored.identity:
        return [new]
    # Another id, or without one another time, makes another result. Its batch may yet tie it to the old one's place.
    retraction = _about(stored, model, retract=True)
    return [retraction, replace(new, revision=max(new.revision, retraction.revision))]


def _results(form: Form, model: ModelView, zone: tzinfo | None, spellings: Spellings, now: int) -> list[Lab]:
    values = {output: typed for output, typed in form.values.items() if typed.strip()}
    for output, typed in values.items():
        _require_unambiguous(output, typed)
    if not values:
        raise InputError("enter at least one result")
    message = {"sample_id": form.sample_id, "sampled_at": form.sampled_at or now, "values": values}
    payload = msgspec.json.encode(message)
    labs, rejections = decode_lab(model.name, model.spec.outputs, payload, zone or UTC, now, spellings)
    if rejections:
        raise InputError(f"{rejections[0].output}: {rejections[0].reason}" if labs else rejections[0].reason)
    batch = form.batch.strip()
    for lab in labs:
        if model.spec.of_output(lab.output).per_batch and not batch:  # by its time, it could be the next batch's
            raise InputError(f"{lab.output} describes a whole batch: say which")
    return [replace(lab, batch=batch) for lab in labs]


def _require_unambiguous(output: str, typed: str) -> None:
    """The decoder refuses 3,810 too, but with advice for a program."""
    _, number = split_limit(typed)
    written = split_number(number)
    if written is not None and "," in (digits := written.digits) and re.match(DOUBTFUL_NUMBER, digits):
        raise InputError(f"{output}: write {digits} as {digits.replace(',', '')} or as {digits.replace(',', '.')}")
