import pytest

from pestwatch.models.architectures import Design
from pestwatch.models.cost import CANTALOUPE, KMA, WSD, deployed_cost, paper_cost


def only(switches, *on):
    return {name: name in on for name in switches.split()}


C, K, W = "ema fusion c3k2_b", "c3k2_ema kan dysample stride4_head", "wmconv shlt dawa"
ROWS = [
    ("yolov8n", 5, {}, CANTALOUPE, 3_011_823, 8.20),
    ("yolo11n", 5, {}, CANTALOUPE, 2_590_815, 6.445),
    ("yolo12n-turbo", 5, {}, CANTALOUPE, 2_520_639, 5.98),
    ("cantaloupe", 5, only(C), CANTALOUPE, 2_520_639, 5.98),
    ("cantaloupe", 5, only(C, "ema"), CANTALOUPE, 2_541_375, 6.13),
    ("cantaloupe", 5, only(C, "fusion"), CANTALOUPE, 2_506_687, 6.70),
    ("cantaloupe", 5, only(C, "c3k2_b"), CANTALOUPE, 2_423_976, 5.87),
    ("cantaloupe", 5, only(C, "ema", "fusion"), CANTALOUPE, 2_527_423, 6.852),
    ("cantaloupe", 5, {}, CANTALOUPE, 2_430_760, 6.74),
    ("cantaloupe", 5, {"simam": True}, CANTALOUPE, 2_410_024, 6.59),
    ("cantaloupe", 5, {"attention": "simam"}, CANTALOUPE, 2_410_024, 6.59),
    ("cantaloupe", 6, {}, CANTALOUPE, 2_431_147, 6.74),
    ("yolo12n", 6, {}, KMA, 2_569_218, 6.48),
    ("kma", 6, only(K), KMA, 2_569_218, 6.48),
    ("kma", 6, only(K, "kan"), KMA, 2_510_786, 6.51),
    ("kma", 6, only(K, "kan", "dysample"), KMA, 2_535_426, 6.55),
    ("kma-three-level", 6, {}, KMA, 2_536_658, 6.59),
    ("kma", 6, {}, KMA, 2_613_016, 10.51),
    ("wsd", 13, only(W), WSD, 2_584_687, 6.33),
    ("wsd", 13, only(W, "wmconv"), WSD, 2_458_975, 6.35),
    ("wsd", 13, only(W, "shlt"), WSD, 3_210_223, 6.62),
    ("wsd", 13, only(W, "dawa"), WSD, 3_294_815, 8.94),
    ("wsd", 13, {}, WSD, 3_763_919, 9.18),
]


@pytest.mark.parametrize(("name", "classes", "switches", "convention", "parameters", "gflops"), ROWS)
def test_ablation_row(name, classes, switches, convention, parameters, gflops):
    cost = paper_cost(Design(name, classes, switches), convention)
    assert cost.parameters == parameters
    assert cost.gflops == pytest.approx(gflops, abs=0.02)


def test_cantaloupe_is_built_without_the_layers_that_feed_nothing():
    design = Design("cantaloupe", 5)
    published, built = (
        sum(p.numel() for p in network.parameters())
        for network in (design.build_as_published(), design.build())
    )
    assert published - built == 285_315


@pytest.mark.parametrize(
    ("name", "classes", "gflops"), [("cantaloupe", 5, 7.3), ("kma", 6, 12.2), ("wsd", 13, 9.6)]
)
def test_deployed_cost_counts_attention_products(name, classes, gflops):
    assert deployed_cost(Design(name, classes)).gflops == pytest.approx(gflops, abs=0.06)
