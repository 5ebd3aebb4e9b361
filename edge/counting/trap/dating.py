"""When the mark in a box first appeared, by the card's earlier photos. A model may find it much later."""

import numpy as np

from ...core.arrays import Boxes, Indices
from .card_state import CardState, PastPhoto
from .contrast import patch_points
from .photo import Photo

_SAME_MARK = 0.38  # of its contrast now; raising it dates old marks anew, lowering it misses a fly on a stain
_NO_MARK = 2.0  # contrast that is as good as none; raising it leaves faint insects undated
_COMPARABLE = 0.7  # of this photo's quality; a worse one may not show a mark that is there


def date_marks(card: CardState, photo: Photo, boxes: Boxes, now: PastPhoto) -> tuple[Indices, Indices]:
    """For boxes on the card's next photo: the last photo without the mark or -1, and the first with it."""
    past = card.photos
    without, first = np.full(len(boxes), -1), np.full(len(boxes), len(past))
    if not len(boxes) or not past:
        return without, first
    quality = np.array([earlier.quality for earlier in past])
    usable = np.flatnonzero((quality >= _COMPARABLE * min(now.quality, quality.max())) & (quality > 0))
    if not len(usable):
        return without, first
    points, window = patch_points(boxes)
    values = photo.contrast.sample(points)
    weights = (values**2 + 1) * window
    weights /= weights.sum(axis=1, keepdims=True)
    level, on_card = (
        (weights * values).sum(axis=1),
        now.warp.to_card(points.reshape(-1, 2)).reshape(points.shape),
    )

    def verdicts(step: int, rows: Indices) -> Indices:
        """1 where the photo shows the mark, -1 where it does not, and 0 where it is out of view."""
        earlier = past[usable[step]]
        shown, at = card.load(earlier.observation), earlier.warp.to_photo(on_card[rows].reshape(-1, 2))
        at = at.reshape(len(rows), -1, 2)
        then = (weights[rows] * shown.contrast.sample(at)).sum(axis=1) / min(earlier.clarity / now.clarity, 1)
        shows = then + _NO_MARK > _SAME_MARK * (level[rows] + _NO_MARK)
        return np.where(shows, 1, -1) * shown.holds(np.tile(at.mean(axis=1), 2))

    # Ever sparser into the past, and at round numbers, so that the same few photos are loaded each time.
    count, everything = len(usable), np.arange(len(boxes))
    ladder = sorted(
        {0, max(count - 2, 0), *((count - 1) >> bits << bits for bits in range(count.bit_length()))}
    )
    table = np.array([*(verdicts(step, everything) for step in ladder), np.ones(len(boxes), int)])
    # The split that the fewest photos speak against: a leaf or a walker may have misled one.
    split = (np.cumsum(table, axis=0) - table).argmin(axis=0)
    steps, is_later = np.array([*ladder, count])[:, None], np.arange(len(table))[:, None] >= split
    low = np.where(~is_later & (table < 0), steps, -1).max(axis=0)
    high = np.where(is_later & (table > 0), steps, count).min(axis=0)
    unseen = low.copy()
    while len(wide := np.flatnonzero((high - unseen > 1) & (low >= 0))):
        middle = (unseen + high) // 2
        rows = wide[middle[wide] == middle[wide[0]]]
        verdict = verdicts(middle[wide[0]], rows)
        for bound, moves in ((high, verdict > 0), (unseen, verdict <= 0), (low, verdict < 0)):
            bound[rows[moves]] = middle[wide[0]]
    return np.where(low >= 0, usable[low], -1), np.append(usable, len(past))[high] * (high > 0)
