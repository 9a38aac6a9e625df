"""Each fast path against torch's own layers: outputs, gradients and running statistics."""

import copy

import pytest
import torch
from hypothesis import given, strategies as st
from torch import nn
from torch.testing import assert_close

from kdbench.backbones.layers import convolution, pooled_block
from kdbench.backbones.layers.convolution import Convolution
from kdbench.backbones.layers.pooled_block import PooledBlock
from kdbench.registry import lookup
from speed.plain.networks import with_plain_layers

sides = st.tuples(st.integers(3, 20), st.integers(3, 7), st.integers(3, 7))


def one_step(network, inputs, to_inputs=True):
    """All that a step yields, by name."""
    inputs = inputs.clone().requires_grad_(to_inputs)
    outputs = network(inputs)
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    (outputs * weights.to(outputs)).sum().backward()
    found = {f"{name} gradient": one.grad for name, one in network.named_parameters()}
    with torch.no_grad():
        found["evaluated"] = network.eval()(inputs)
    return found | network.state_dict() | {"outputs": outputs, "input gradient": inputs.grad}


def assert_like_plain_layers(network, *step):
    plain = with_plain_layers(copy.deepcopy(network))
    assert_close(one_step(network, *step), one_step(plain, *step), rtol=1e-7, atol=1e-8)


def block(inputs, outputs):
    """With scales of either sign and one of zero, and statistics that are not the initial ones."""
    torch.manual_seed(0)
    made = PooledBlock(inputs, outputs).double()
    for tensor in (made[1].weight, made[1].bias, made[1].running_mean):
        nn.init.normal_(tensor)
    made[1].weight.data[0], made[1].bias.data[0] = 0, -1
    return made


@pytest.fixture(scope="module", autouse=True)
def small_pieces():
    """So that small inputs are cut up as full-size ones are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(convolution, "PIECE_VALUES", 4000)
        patch.setattr(pooled_block, "PIECE_VALUES", 400)
        yield


@given(
    sides,
    st.integers(1, 3),
    st.sampled_from([(1, 3, 1), (1, 3, 2), (1, 7, 2), (16, 3, 1), (16, 3, 2), (16, 1, 1)]),
    st.booleans(),
)
def test_a_convolution(shape, batch, kind, padded):
    channels, kernel, stride = kind
    padding = kernel // 2 if padded or kernel > 3 else 0
    torch.manual_seed(0)
    layer = Convolution(channels, 16, kernel, stride, padding).double()
    assert_like_plain_layers(layer, torch.randn(batch, channels, *shape).double())


@given(sides, st.integers(1, 3), st.sampled_from([1, 16]))
def test_a_pooled_block(shape, batch, channels):
    inputs = torch.randn(batch, channels, *shape).double() + 1
    assert_like_plain_layers(block(channels, 16), inputs)


def test_a_pooled_block_keeps_its_digits_far_from_zero():
    made, inputs = block(1, 16), 30 + torch.randn(2, 1, 24, 24, 24).double()
    found = one_step(copy.deepcopy(made).float(), inputs.float())
    for name, exact in one_step(with_plain_layers(made), inputs).items():
        assert (found[name] - exact).double().norm() <= 1e-3 * exact.double().norm(), name


def test_a_method_can_differentiate_twice_or_again():
    def gradients(network):
        inputs = torch.linspace(0, 500, 1728).sin().view(2, 1, 24, 6, 6).double().requires_grad_()
        loss = network(inputs).square().sum()
        first = torch.autograd.grad(loss, inputs, retain_graph=True)
        (loss + torch.autograd.grad(loss, inputs, create_graph=True)[0].square().sum()).backward()
        return first, [parameter.grad for parameter in network.parameters()]

    network = nn.Sequential(block(1, 16), block(16, 16))
    assert_close(gradients(copy.deepcopy(network)), gradients(with_plain_layers(network)))


@pytest.mark.parametrize("name", ["sfcn", "sfcn-slim", "densenet121"])
def test_a_whole_backbone(name):
    torch.manual_seed(0)
    inputs = torch.randn(3, 1, 64, 32, 32).double()
    # In a scan's background the pooling meets ties. Whichever wins, the weights fare the same.
    inputs[:, :, :14] = 0
    assert_like_plain_layers(lookup("backbone", name)(inputs.shape[1:]).double(), inputs, False)
