"""How a card's next photo changes what is known of it."""

import numpy as np

from ...core.arrays import Indices
from ...core.boxes import area, iou
from ..tables import Table
from . import insects as rules
from .card_state import CardState, PastPhoto, Reference
from .comparison import WORSE, Comparison
from .dating import date_marks
from .homography import Warp
from .observation import CardPast
from .photo import Photo
from .registration import Landmarks
from .timeline import DAY, HOUR

_LEFT = 0.7  # of its contrast, below which an insect may have crept off; raising it takes newcomers for it
_REFERENCE_SECONDS = 3 * DAY  # till worse photos become the norm; raising it keeps their flicker out longer
_HOLD_SECONDS = 2 * HOUR  # that a newcomer among shadows must stay; raising it delays alerts on sunny days
_HOLD_PHOTOS = 4  # on which it must be seen meanwhile; raising it costs the same
_UNMOVED_IOU = 0.55  # raising it takes the jitter of a box for movement
_CLEARER = 1.15  # a photo so much clearer becomes the reference; lowering it makes all others seem worse
_HIDDEN = 0.5  # of the insects; if more vanish at once they stay caught; raising it drops those under a leaf
_LANDMARKS = 500  # raising it slows registration
_STAYED = 1.5  # pixels within which a landmark keeps its first position, so that errors do not add up
_NOWHERE = -1e6


def extend(comparison: Comparison, week: float) -> None:
    """Takes the photo into the state that it was compared with. Its week began at `week`."""
    card, photo = comparison.card, comparison.photo
    if is_new_week := week > card.week:
        rules.close_week(card.insects)
    if unknown := [name for name in dict.fromkeys(photo.classes) if name not in card.classes]:
        card.classes += unknown
        card.insects = rules.with_classes(card.insects, len(card.classes))
    if photo.observation.model != card.reference.model:  # one model is no evidence against another
        card.insects["settled"] = rules.counted(card.insects)
    card.week, card.unsure, card.coverage = week, card.unsure and photo.unsure, round(photo.coverage, 2)

    step = _Step(comparison)
    step.note_unsighted()
    step.note_sighted()
    if is_new_week:
        there = comparison.expected & comparison.shown
        rules.admit_overdue(card.insects, step.rows, photo.margin[step.found], there)
    step.note_catches()
    step.renew_reference()
    if photo.observation.past and photo.observation.inherited is not None:
        step.inherit(photo.observation.past, photo.observation.inherited)
    if not comparison.is_cluttered or card.reference.time == photo.time:
        step.renew_landmarks()
    card.photos.append(step.now)
    card.insects = card.insects[rules.worth_keeping(card.insects)]


def lay_out_anew(card: CardState, photo: Photo) -> Comparison:
    """For a photo that is said to show this card, and does not fit: only a rise in number is new."""
    insects = card.insects = card.insects[rules.counted(card.insects)]
    old = np.argsort(-area(insects["box"]), kind="stable")[: len(photo.boxes)]
    new = photo.boxes[np.argsort(-area(photo.boxes), kind="stable")[: len(old)]]
    insects["settled"], insects["box"] = True, np.add((0, 0, 1, 1), _NOWHERE)
    insects["box"][old], insects["level"][old] = new, photo.contrast.levels(new)
    insects["mark"], card.landmarks = insects["box"], Landmarks(card.landmarks.rows[:0])
    card.reference, card.photos = Reference.of(photo), [past._replace(quality=0.0) for past in card.photos]
    return Comparison(card, photo, Warp())


class _Step:
    """Gives each box in `found` an insect in `rows`: one that lay there, has crept there, or is new."""

    def __init__(self, comparison: Comparison) -> None:
        card, photo = self._card, self._photo = comparison.card, comparison.photo
        self._comparison, self._is_good = comparison, comparison.quality >= WORSE
        clarity = card.reference.clarity * comparison.clarity
        self.now = PastPhoto(
            photo.observation.id, photo.time, clarity, clarity * comparison.detail, comparison.warp
        )

        strangers = np.setdiff1d(np.arange(len(comparison.boxes)), comparison.found)
        without, first = date_marks(card, photo, photo.boxes[strangers], self.now)
        has_left = comparison.in_view & ~comparison.detected & (comparison.strength < _LEFT)
        left = np.flatnonzero(has_left & ~card.insects["held"] & (not comparison.is_cluttered))
        is_recent = (without >= 0) & (first >= len(card.photos) - rules.CREEP_PHOTOS)
        was, crept = rules.pair_crept(card.insects[left], comparison.boxes[strangers], is_recent)
        new = np.delete(np.arange(len(strangers)), crept)
        self.rows = np.concatenate([comparison.rows, left[was], len(card.insects) + np.arange(len(new))])
        self.found = np.concatenate([comparison.found, strangers[crept], strangers[new]])
        if len(new):
            card.insects = np.concatenate(
                [card.insects, self._born(strangers[new], without[new], first[new])]
            )
        card.insects["box"][self.rows] = comparison.boxes[self.found]

    def note_unsighted(self) -> None:
        comparison = self._comparison
        insects = self._card.insects[: len(comparison.shown)]
        unsighted = comparison.in_view & ~np.isin(np.arange(len(insects)), self.rows)
        bare = unsighted & ~comparison.shown
        # If most have vanished at once, something hides them; and with no fit, the card may be another.
        if (1 - comparison.share(comparison.shown) > _HIDDEN and bare.sum() > 2) or not comparison.fit:
            insects["settled"] |= bare & rules.counted(insects)
        # A worse photo speaks only of what came after the last good one.
        judged = unsighted & (self._is_good | (insects["arrival"] > self._card.reference.last_good))
        rules.note_misses(insects, judged & ~bare)
        rules.note_absences(insects, judged & bare)

    def note_sighted(self) -> None:
        card, photo, insects = self._card, self._photo, self._card.insects
        # Nor does it overrule the better ones that passed over a mark.
        is_heard = self._is_good | rules.counted(insects) | (insects["arrival"] > card.reference.last_good)
        heard = is_heard[self.rows] | photo.by_user[self.found]
        rows, found = self.rows[heard], self.found[heard]
        rules.note_sightings(insects, rows, photo.margin[found])
        sighted, given = insects[rows], photo.by_user[found]
        # Shadows move, and insects stay.
        has_stayed = (sighted["sightings"] >= _HOLD_PHOTOS) & (photo.time - sighted["time"] >= _HOLD_SECONDS)
        has_stayed &= iou(sighted["first_box"], sighted["box"]) > _UNMOVED_IOU
        insects["held"][rows] &= self._comparison.is_cluttered & ~has_stayed & ~given

        labels = self._labels(found)
        insects["votes"][rows, labels] += photo.score[found]
        open_rows = rows[~sighted["final"]]
        insects["label"][open_rows] = insects["votes"][open_rows].argmax(axis=1)
        insects["label"][rows[given]], insects["overdue"][rows[given]] = labels[given], False
        insects["settled"][rows[given]] = insects["final"][rows[given]] = True

    def inherit(self, past: CardPast, known: Table) -> None:
        """What earlier photos said of each box outranks what this one alone would."""
        if past.first_seen < self._card.first_seen:  # a photo that came late has opened the card
            self._card.first_seen, self._card.hung = past.first_seen, past.hung
        for name in known.dtype.names or ():
            self._card.insects[name][self.rows] = known[name][self._photo.rows[self.found]]
        self._card.insects["label"][self.rows] = self._labels(self.found)

    def _labels(self, found: Indices) -> Indices:
        card, photo = self._card, self._photo
        labels: Indices = np.array([card.classes.index(name) for name in photo.classes])[
            photo.class_id[found]
        ]
        return labels

    def note_catches(self) -> None:
        insects, photo = self._card.insects, self._photo
        counts = rules.counted(insects)[self.rows]
        rows, found = self.rows[counts], self.found[counts]
        # Its own week's figure stands, and it is no catch of this one: it joins the total, undated.
        late = rows[insects["overdue"][rows]]
        insects["since"][late], insects["time"][late] = np.nan, photo.time
        insects["overdue"][late], insects["settled"][late] = False, True
        first = (insects["counted_on"][rows] < 0) | photo.by_user[found]
        insects["counted_on"][rows[first]] = photo.observation.id
        insects["counted_box"][rows[first]] = photo.xyxy[found[first]]
        insects["counted_score"][rows[first]] = photo.score[found[first]]

    def renew_reference(self) -> None:
        card, photo, comparison, old = self._card, self._photo, self._comparison, self._card.reference
        insects, rows, found, clarity = card.insects, self.rows, self.found, comparison.clarity
        own = Reference.of(photo)._replace(resolution=comparison.resolution, last_good=len(card.photos))
        is_stale = photo.time - old.time > _REFERENCE_SECONDS or own.model != old.model
        if is_stale or (self._is_good and clarity > _CLEARER):
            if not self._is_good:
                insects["settled"] = rules.counted(insects)
            insects["level"] *= clarity
            card.reference, clarity = own._replace(clarity=self.now.clarity), 1.0
        else:
            if self._is_good:
                resolution, saturation = (
                    max(old.resolution, own.resolution),
                    max(old.saturation, own.saturation),
                )
                card.reference = old._replace(
                    resolution=resolution, saturation=saturation, last_good=own.last_good
                )
            moved = iou(insects["mark"][rows], insects["box"][rows]) < _UNMOVED_IOU
            rows, found = rows[moved], found[moved]
        insects["mark"][rows] = insects["box"][rows]
        insects["level"][rows] = photo.contrast.levels(photo.boxes[found]) / clarity

    def renew_landmarks(self) -> None:
        fit, warp, is_good = self._comparison.fit, self._comparison.warp, self._is_good
        old, seen = self._card.landmarks.rows, self._photo.landmarks.rows
        new = np.column_stack([warp.landmarks_to_card(seen), [is_good] * len(seen)])
        kept = (old[:, 4] > 0) & ((not is_good) | ~self._photo.holds(np.tile(warp.to_photo(old), 2)))
        if fit:
            stayed = abs(new[fit.seen, :2] - old[fit.known, :2]).max(axis=1, initial=0) < _STAYED
            new[fit.seen[stayed], :2] = old[fit.known[stayed], :2]
            if not is_good:
                new[fit.seen, 2:] = old[fit.known, 2:]
            kept[fit.known] = False
        self._card.landmarks = Landmarks(np.concatenate([new, old[kept]])[:_LANDMARKS].astype(np.float32))

    def _born(self, found: Indices, without: Indices, first: Indices) -> Table:
        card, photo, count = self._card, self._photo, len(self._card.photos)
        born = rules.new_insects(len(found), len(card.classes))
        if count and not card.photos[-1].quality:  # laid out anew
            without = np.full_like(without, count - 1)
        times = np.array([*(past.time for past in card.photos), photo.time])
        born["key"][:, 0], born["key"][:, 1] = photo.observation.id, photo.rows[found]
        born["first_box"], born["arrival"] = self._comparison.boxes[found], first
        # What a knock brings into view may have been there all along.
        hung = np.where(first == 0, np.nan if card.hung is None else card.hung, np.nan)
        born["since"] = np.where(without >= 0, times[without], hung)
        born["time"] = np.where(without >= 0, times[first], card.first_seen)
        born["overdue"] = (born["time"] < card.week) & (count > 0)
        born["held"] = self._comparison.is_cluttered & (without >= 0)
        for index in range(max(count - rules.CREEP_PHOTOS, 0), count):
            if card.photos[index].quality >= WORSE * self.now.quality:
                rules.note_misses(born, first <= index)  # the model has passed over this mark before
        return born
