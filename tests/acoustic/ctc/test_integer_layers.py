"""Layers in 8-bit integers, against the same layers in float32."""

import pytest

torch = pytest.importorskip("torch")
if not torch.cpu._is_vnni_supported():
    pytest.skip("the processor has no 8-bit products", allow_module_level=True)


def relative_error(layer, values):
    from wfst_asr.acoustic.ctc.integer_layers import use_integers

    network = torch.nn.Sequential(layer).requires_grad_(False)
    expected = network(values)
    use_integers(network)
    assert network[0] is not layer
    found = network(values)
    assert found.shape == expected.shape
    return ((found - expected).norm() / expected.norm()).item()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "change", [lambda x: x, torch.relu, lambda x: 0 * x, lambda x: x[:1].repeat(3, 1, 1)]
)
def test_a_linear_layer_keeps_its_outputs(change):
    assert relative_error(torch.nn.Linear(320, 300), change(torch.randn(3, 21, 320))) < 0.01


def test_a_convolution_of_one_frame_keeps_its_outputs():
    assert relative_error(torch.nn.Conv1d(256, 300, 1, bias=False), torch.randn(2, 256, 19)) < 0.01


def test_outlying_channels_do_not_coarsen_the_others():
    layer, values = torch.nn.Linear(256, 256, bias=False).requires_grad_(False), torch.randn(1, 30, 256)
    values[:, :, [3, 77]] *= 1000
    layer.weight[:, [3, 77]] = 0
    assert relative_error(layer, values) < 0.01
