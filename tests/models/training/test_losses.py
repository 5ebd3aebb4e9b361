import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pestwatch.models.architectures import Design
from pestwatch.models.networks.head import Predictions, expected_distances
from pestwatch.models.training.assignment import Objects, Regions, assign
from pestwatch.models.training.box_losses import Pairs, WiseIoU, ciou, eiou, mpdiou, siou
from pestwatch.models.training.loss import DetectionLoss, distribution_focal

# A 4x2 box against a 4x4 one: they share 3 of 21, their centres are (1, 2) apart, and their hull is 5x5.
PREDICTED, TRUE, MISS = [0.0, 0, 4, 2], [1.0, 1, 5, 5], 6 / 7
SHAPE = 4 / math.pi**2 * (math.atan(1) - math.atan(2)) ** 2
LOSSES = {"ciou": ciou, "eiou": eiou, "siou": siou, "mpdiou": lambda pairs: mpdiou(pairs, 8, 6)}
BY_HAND = {
    "ciou": MISS + 5 / 50 + SHAPE**2 / (MISS + SHAPE),
    "eiou": MISS + 5 / 50 + 0 + 4 / 25,
    "siou": MISS + (2 - math.exp(-1.2 / 25) - math.exp(-1.2 * 4 / 25) + (1 - math.exp(-0.5)) ** 4) / 2,
    "mpdiou": MISS + (1 + 1 + 1 + 9) / 100,
}


def pairs(predicted=PREDICTED):
    return Pairs(torch.tensor([predicted]), torch.tensor([TRUE]))


def random_boxes(rng, count, low=4, high=40):
    corners = rng.uniform(0, 64 - high, (count, 2))
    return torch.tensor(np.hstack([corners, corners + rng.uniform(low, high, (count, 2))])).float()


@pytest.mark.parametrize("name", LOSSES)
def test_box_loss_by_hand(name):
    assert LOSSES[name](pairs()).item() == pytest.approx(BY_HAND[name], abs=1e-6)
    assert LOSSES[name](pairs(TRUE)).item() == pytest.approx(0, abs=1e-6)


def test_wiou_by_hand_and_its_running_mean():
    def expected(mean):
        return MISS / mean / (3 * 1.9 ** (MISS / mean - 3)) * math.exp(5 / 50) * MISS

    loss, mean = WiseIoU(), 0.99 + 0.01 * MISS
    assert loss.eval()(pairs()).item() == pytest.approx(expected(1), abs=1e-6)
    assert loss.train()(pairs()).item() == pytest.approx(expected(mean), abs=1e-6)
    assert loss.state_dict()["mean_miss"].item() == pytest.approx(mean)


def test_wiou_stops_gradients_through_its_focus_and_the_hull():
    box = torch.tensor([PREDICTED], requires_grad=True)
    WiseIoU().eval()(Pairs(box, torch.tensor([TRUE]))).backward()
    # Moving the left side right adds 2 * 3 / 21² to the IoU and takes 1 from the squared distance.
    focus = MISS / (3 * 1.9 ** (MISS - 3))
    assert box.grad[0, 0].item() == pytest.approx(focus * math.exp(0.1) * (-6 / 441 - MISS / 50), rel=1e-4)


def test_ciou_and_its_gradient_match_torchvision():
    from torchvision.ops import complete_box_iou_loss

    rng = np.random.default_rng(0)
    predicted, true = random_boxes(rng, 200).requires_grad_(), random_boxes(rng, 200)
    losses = ciou(Pairs(predicted, true)), complete_box_iou_loss(predicted, true)
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), predicted) for loss in losses))


def test_distribution_focal_by_hand():
    shares = torch.full((1, 4, 16), 0.25 / 14)
    shares[0, :, 14], shares[0, :, 15] = 0.5, 0.25
    sides = [-math.log(0.5), -0.75 * math.log(0.5) - 0.25 * math.log(0.25), -math.log(0.25 / 14)]
    sides.append(-0.01 * math.log(0.5) - 0.99 * math.log(0.25))
    loss = distribution_focal(shares.log().flatten(1), torch.tensor([[14, 14.25, -3, 40]]))
    assert loss.item() == pytest.approx(sum(sides) / 4, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_assignment_against_plain_loops(seed):
    rng = np.random.default_rng(seed)
    points = (torch.cartesian_prod(torch.arange(8), torch.arange(8)).T + 0.5) * 8
    reach = torch.tensor(rng.uniform(2, 20, (2, 4, 64))).float()
    boxes = torch.cat([points - reach[:, :2], points + reach[:, 2:]], 1)
    logits = torch.tensor(rng.normal(size=(2, 3, 64))).float()
    objects = Objects(torch.arange(8) % 2, torch.arange(8) % 3, random_boxes(rng, 8))

    winners = {}
    for number, (image, class_id, true) in enumerate(zip(*objects, strict=True)):
        scored = []
        for cell, (x, y) in enumerate(points.T):
            if true[0] < x < true[2] and true[1] < y < true[3]:
                overlap = max(1 - ciou(Pairs(boxes[image, None, :, cell], true[None])).item(), 0)
                scored.append(
                    (logits[image, class_id, cell].sigmoid().item() ** 0.5 * overlap**6, overlap, cell)
                )
        for alignment, overlap, cell in sorted(scored, reverse=True)[:10]:
            place = int(image), cell
            winners[place] = max(winners.get(place, (-1,)), (overlap, alignment, number))
    expected = {}
    for (_, cell), (overlap, alignment, number) in winners.items():
        overlaps, alignments, _ = zip(*(won for won in winners.values() if won[2] == number), strict=True)
        if overlap > 0:
            expected[number, cell] = alignment * max(overlaps) / (max(alignments) + 1e-9)

    owner, cell, quality = (column.tolist() for column in assign(objects, points, boxes, logits, 0))
    found = {(o, c): q for o, c, q in zip(owner, cell, quality, strict=True) if q > 0}
    assert found == pytest.approx(expected, rel=1e-3)


def predictions(bins, classes=2):
    torch.manual_seed(0)
    grids = [torch.cartesian_prod(torch.arange(n), torch.arange(n)).flip(1).T + 0.5 for n in (8, 4, 2)]
    strides = torch.tensor([8.0] * 64 + [16] * 16 + [32] * 4)
    sides = torch.randn(2, 4, bins, 84) - torch.arange(bins)[:, None] if bins > 1 else torch.rand(2, 4, 1, 84)
    logits = torch.randn(2, classes, 84).requires_grad_()
    return Predictions(sides.flatten(1, 2).requires_grad_(), logits, torch.cat(grids, 1), strides)


def test_whole_loss_matches_ultralytics():
    from ultralytics.nn.tasks import DetectionModel

    xyxy = torch.tensor([[2.0, 3, 30, 33], [35, 30, 62, 60], [17, 9, 43, 31], [49, 49, 55, 56]])
    objects = Objects(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 1, 0]), xyxy)
    ours = predictions(16)
    peer = DetectionModel("yolov8n.yaml", nc=2, verbose=False)
    peer.args = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
    outputs = {
        "boxes": ours.sides,
        "scores": ours.logits,
        "feats": [torch.zeros(2, 1, n, n) for n in (8, 4, 2)],
    }
    xywh = torch.cat([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]], 1) / 64
    labels = {"batch_idx": objects.image.float(), "cls": objects.class_id.float(), "bboxes": xywh}
    expected = peer.init_criterion()(outputs, labels)[0] / 2
    torch.testing.assert_close(
        DetectionLoss("ciou", min_side=16)(ours, objects, 64, 64), expected, rtol=1e-4, atol=0
    )


def test_an_insect_between_cell_centres_is_learnt_only_when_enlarged():
    objects = Objects(torch.tensor([0]), torch.tensor([0]), torch.tensor([[12.5, 16.5, 19.5, 23.5]]))
    made = predictions(1)._replace(sides=torch.ones(2, 4, 84))
    assert DetectionLoss("ciou")(made, objects, 64, 64)[0] == 0
    assert DetectionLoss("ciou", min_side=16)(made, objects, 64, 64)[0] > 0


@pytest.mark.parametrize("bins", [1, 16])
@pytest.mark.parametrize("name", [*LOSSES, "wiou"])
@pytest.mark.parametrize("count", [0, 5])
def test_gradients_are_finite_and_reach_both_towers(count, name, bins):
    made = predictions(bins)
    objects = Objects(
        torch.arange(count) % 2, torch.arange(count) % 2, random_boxes(np.random.default_rng(0), count)
    )
    terms = DetectionLoss(name)(made, objects, 64, 64)
    terms.sum().backward()
    assert (terms > 0).tolist() == [count > 0, True, count > 0 and bins > 1]
    assert made.sides.grad.isfinite().all() and made.logits.grad.isfinite().all()


def test_no_background_is_taught_where_an_insect_may_lack_its_box():
    objects = Objects(torch.tensor([1]), torch.tensor([0]), torch.tensor([[32.0, 32, 48, 48]]))
    unboxed = torch.tensor([[True, True], [False, True]])
    ignored = Regions(torch.tensor([0, 1]), unboxed, torch.tensor([[0.0, 0, 32, 64], [0, 0, 64, 64]]))
    made = predictions(1)
    plain, masked = (
        torch.autograd.grad(DetectionLoss("ciou")(made, objects, 64, 64, regions)[1], made.logits)[0]
        for regions in (None, ignored)
    )
    x, y = made.centres * made.strides
    expected = plain.clone()
    expected[0, :, x < 32] = 0
    expected[1, 1, ~((x > 32) & (x < 48) & (y > 32) & (y < 48))] = 0  # the boxed one is of no other class
    torch.testing.assert_close(masked, expected)


@pytest.mark.parametrize("name", ["yolov8n", "ranger"])
def test_an_untrained_network_is_taught_insects_of_every_size(name):
    torch.manual_seed(0)
    with torch.no_grad():
        sides, logits, centres, strides = Design(name, 3).build()(torch.rand(1, 3, 448, 448))
    reach = expected_distances(sides)
    boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1) * strides
    for side in (8, 12, 20, 36, 64, 128, 256, 400):
        xyxy = torch.tensor([[21.0, 23, 21 + side, 23 + side]])
        objects = Objects(torch.tensor([0]), torch.tensor([0]), xyxy)
        assert assign(objects, centres * strides, boxes, logits, 16).quality.max() > 0.15, side
