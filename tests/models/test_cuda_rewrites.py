import pytest

torch = pytest.importorskip("torch")
from pestwatch.benchmarks.subjects import untrained  # noqa: E402
from pestwatch.edge.app.simulation import scattered_card  # noqa: E402
from pestwatch.models.architectures import deployed  # noqa: E402
from pestwatch.models.cuda_rewrites import QuickerKernels  # noqa: E402


@pytest.mark.parametrize("architecture", ["yolo11n", "cantaloupe", "kma", "wsd", "scout"])
def test_rewritten_networks_give_the_same_output_with_fewer_convolutions(architecture):
    network = deployed(untrained(architecture, scattered_card((128, 96), 3), 3, 128).network).double()
    images = torch.rand(1, 3, 96, 128, dtype=torch.float64).contiguous(memory_format=torch.channels_last)

    def run():
        with torch.profiler.profile() as profile:
            output = network(images)
        return output, sum(event.name == "aten::conv2d" for event in profile.events())

    expected, convolutions = run()
    with QuickerKernels():
        output, remaining = run()
    torch.testing.assert_close(output, expected)
    assert 0 < remaining < convolutions
