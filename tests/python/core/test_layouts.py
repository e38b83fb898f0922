"""Every legal layout gives the original's results, not only the one that wins."""

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from families import FAMILIES
from layers import Layers, assert_exact, forced_plans, run
from wavefold.networks import FORMS

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def any_conv(draw, net, x):
    kernel, dilation = draw(st.integers(1, 11)), draw(st.sampled_from([1, 1, 2, 3, 9]))
    stride = draw(st.sampled_from([1, 1, 2, 3, 5]))
    groups = draw(st.sampled_from([1, 1, 1, 2, 4])) if net.channels(x) % 4 == 0 else 1
    channels = groups * draw(st.sampled_from([1, 3, 4, 32 // groups]))
    pads = draw(st.integers(0, 12)), draw(st.integers(0, 12))
    reach, extra = (kernel - 1) * dilation, None
    if net.length(x) < 400 and draw(st.booleans()):
        extra = draw(st.integers(0, stride - 1))
        assume((net.length(x) - 1) * stride + reach + extra > sum(pads))
    else:
        assume(net.length(x) + sum(pads) > reach + stride)
    shape = {"stride": stride, "dilation": dilation, "pads": pads, "groups": groups}
    return net.conv(x, channels, kernel, bias=draw(st.booleans()), output_padding=extra, **shape)


def branches(draw, net, x):
    kernels = draw(st.lists(st.integers(1, 7), min_size=1, max_size=2))
    active = net.op(draw(st.sampled_from(["LeakyRelu", "Sigmoid", "Softplus"])), x)
    for kernel in kernels:
        x = net.op("Add", x, net.conv(active, kernel=kernel, dilation=draw(st.integers(1, 5))))
    return x


@st.composite
def networks(draw, families):
    net = Layers(draw(st.sampled_from(FORMS)))
    length = draw(st.sampled_from([2, 3, 17, 61, 64, 97, 200, 509]))
    x = net.input(draw(st.sampled_from([1, 4, 5])), length, draw(st.sampled_from([1, 1, 2])))
    outputs = [x := any_conv(draw, net, x)]
    for _ in range(draw(st.integers(0, 4))):
        if families and net.length(x) > 8 and draw(st.booleans()):
            x = FAMILIES[draw(st.sampled_from(sorted(FAMILIES)))](net, net.conv(x, 8))
        else:
            x = draw(st.sampled_from([any_conv, branches]))(draw, net, x)
        outputs = [x, *outputs] if draw(st.integers(0, 4)) == 0 else [x, *outputs[1:]]
    assume(all(np.ptp(y) > 0 for y in run(net.model(*outputs))))
    return net.model(*outputs)


@settings(seeded, max_examples=120)
@given(networks(families=False), st.integers(0, 2**20))
def test_random_convolution_networks(model, seed):
    assert_exact(model, range(seed, seed + 6))


@settings(seeded, max_examples=60)
@given(networks(families=True), st.integers(0, 2**20))
def test_random_networks_of_every_family(model, seed):
    assert_exact(model, range(seed, seed + 6))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("form", "length", "batch"), [("1d", 61, 1), ("1xw", 96, 2), ("hx1", 211, 1)]
)
def test_each_family_stays_inside_the_region(family, form, length, batch):
    net = Layers(form)
    x = FAMILIES[family](net, net.conv(net.input(3, length, batch), 8))
    assert_exact(net.model(net.conv(x, 4)), range(8))


def test_the_forced_plans_cover_every_choice():
    net = Layers()
    x = net.conv(net.conv(net.input(4, 300), 64, kernel=33), 64, kernel=9, groups=4)
    model = net.model(net.conv(net.conv(x, 4, dilation=8), stride=2))
    words = " ".join(line for _, forced in forced_plans(model, range(120)) for line in forced.plan)
    layouts = ("rows", "columns", "phases", "chunks", "stride as phases")
    methods = (
        "gathered",
        "by phase",
        "in blocks",
        "split",
        "as given",
        "folded kernel",
        "vertical",
    )
    assert [choice for choice in (*layouts, *methods) if choice not in words] == []


@pytest.mark.parametrize(
    "family", ["grouped", "reflect", "crop", "linear", "max pool", "mask", "nearest"]
)
def test_chunks_stop_at_the_signals_edges(family):
    net = Layers()
    x = FAMILIES[family](net, net.conv(net.input(4, 1009), stride=2))
    model = net.model(net.conv(x, kernel=6, stride=3, output_padding=1))
    plans = forced_plans(model, range(40))
    chunked = [seed for seed, (_, forced) in enumerate(plans) if "chunks" in str(forced.plan)]
    assert len(chunked) > 3
    assert_exact(model, chunked)


@pytest.mark.parametrize("padding", [(0, 11), (11, 0)])
def test_a_chunk_is_longer_than_what_it_reflects(padding):
    net = Layers()
    x = net.pad(net.conv(net.input(4, 40), kernel=5), *padding, "reflect")
    assert_exact(net.model(net.conv(x)), range(60))


def test_onnx_runtime_finds_no_pad_to_merge_into_a_max_pool():
    net = Layers()
    model = net.model(net.conv(FAMILIES["max pool"](net, net.input(8, 61))))
    for result, _ in forced_plans(model, range(40)):
        np.testing.assert_allclose(run(result, as_written=False), run(model), atol=1e-5)


def test_an_infinite_tail_does_not_reach_the_signal():
    net = Layers()
    inverse = net.op("Log", net.op("Abs", net.input(4, 61)))
    assert_exact(net.model(net.conv(net.conv(inverse, kernel=1), kernel=5)), range(30))
