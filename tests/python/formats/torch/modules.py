"""Small PyTorch modules, one for each family of ops, and what the tests do with them."""

import torch
from torch import nn
from torch.nn import functional
from torch.utils import _pytree as pytree

CHANNELS, LENGTH = 8, 1000


class Lambda(nn.Module):
    """A module from a function of the module and its inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def conv(kernel=3, **options):
    return nn.Conv1d(CHANNELS, CHANNELS, kernel, **options)


def randomised(module):
    """Move every weight and statistic off its default, which would hide a mix-up."""
    with torch.no_grad():
        for tensor in (*module.parameters(), *module.buffers()):
            if tensor.is_floating_point():
                tensor.add_(0.2 * torch.rand_like(tensor))
    return module.eval()


def vocoder(*middle):
    """Put layers between thin, strided and dilated convs, which the planner always rewrites."""
    up = nn.ConvTranspose1d(CHANNELS, CHANNELS, 4, 2, 1)
    return nn.Sequential(up, *middle, conv(5, dilation=3, padding=6)).eval()


def signal(length=LENGTH):
    return torch.randn(1, CHANNELS, length)


def assert_same(actual, expected):
    assert pytree.tree_structure(actual) == pytree.tree_structure(expected)
    for got, wanted in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True):
        peak = float(torch.as_tensor(wanted).detach().abs().max())
        torch.testing.assert_close(got, wanted, rtol=0, atol=1e-4 * peak)


def _per_channel():
    return nn.Parameter(torch.ones(CHANNELS, 1))


def _gates(module, x):
    first, second = module.wide(x).chunk(2, 1)
    gated = torch.cat([first.tanh() * second.sigmoid(), x.flip(1)], 1)
    return functional.glu(gated, 1) + gated[:, 2 : 2 + CHANNELS]


def _spelled_out_norms(_, x):
    x = (x - x.mean(2, keepdim=True)) / (x.std(2, keepdim=True) + 1e-3)
    x = x * torch.rsqrt(x.var(1, correction=0, keepdim=True) + 1e-3)
    return x - functional.adaptive_avg_pool1d(x, 1) + x.sum(-1, keepdim=True) / 1e4


def _arithmetic(module, x):
    x = torch.add(1 - x, x.abs().sqrt(), alpha=0.5).clamp(min=-1)
    x = torch.maximum(x, module.floor.neg()).square() / (2 + x.cos()) + (-x.abs()).exp()
    return torch.minimum(x, x.abs().add(1).log())


def _mask(_, x):
    ends = torch.arange(x.shape[-1]) > x.shape[-1] - 37
    return (x * ~ends).masked_fill(ends.roll(-50), 0.5)


def _orientations(module, x):
    x = module.wide(x.unsqueeze(2)).squeeze(2)
    return module.tall(x[..., None])[..., 0].contiguous()


def _pixel_shuffle(module, x):
    return module.wide(x).view(1, CHANNELS, 3, -1).transpose(2, 3).reshape(1, CHANNELS, -1)


def _anti_aliased_snake(module, x):
    x = 2 * module.up(functional.pad(x, (5, 5), "replicate"))[..., 15:-15]
    return module.down(functional.pad(x + (module.a * x).sin() ** 2, (5, 6), "replicate"))


FAMILIES = {
    "convs": lambda: [conv(4, stride=2, padding=3, groups=2), conv(3, groups=8, bias=False)],
    "transposed": lambda: [nn.ConvTranspose1d(8, 8, 5, 3, 2, 1, groups=2, dilation=2)],
    "same padding": lambda: [conv(4, padding="same", dilation=3), conv(2, padding="valid")],
    "padding modes": lambda: [
        conv(5, padding=2, padding_mode=mode) for mode in ("reflect", "replicate", "circular")
    ],
    "pads and crops": lambda: [
        Lambda(lambda _, x: functional.pad(x, (4, 0))),
        conv(5),
        Lambda(lambda _, x: functional.pad(x, (-3, 2), value=0.5)[..., 1:-2]),
    ],
    "orientations": lambda: [
        Lambda(_orientations, wide=nn.Conv2d(8, 8, (1, 3)), tall=nn.Conv2d(8, 8, (3, 1)))
    ],
    "resampling": lambda: [
        *(nn.AvgPool1d(4, 2, 1), nn.Upsample(scale_factor=2), nn.MaxPool1d(2)),
        nn.Upsample(scale_factor=3, mode="linear"),
        Lambda(lambda _, x: x.repeat_interleave(2, -1)),
    ],
    "activations": lambda: [
        *(nn.GELU(), nn.PReLU(8), nn.ELU(0.7), nn.SELU(), nn.Mish(), nn.GELU("tanh"), conv()),
        *(nn.Hardswish(), nn.Softplus(), nn.ReLU6(), nn.Hardsigmoid()),
    ],
    "in place": lambda: [
        *(nn.LeakyReLU(0.1, inplace=True), conv(), nn.SiLU(inplace=True), nn.Dropout()),
        Lambda(lambda _, x: x.mul_(2).add_(x.relu()).tanh_()),
    ],
    "snake": lambda: [Lambda(lambda m, x: x + (m.a * x).sin().pow(2) / m.a, a=_per_channel())],
    "arithmetic": lambda: [Lambda(_arithmetic, floor=_per_channel())],
    "gates": lambda: [Lambda(_gates, wide=nn.Conv1d(8, 16, 3, padding=1))],
    "masks": lambda: [Lambda(_mask)],
    "norms": lambda: [
        *(nn.BatchNorm1d(8), nn.InstanceNorm1d(8, affine=True), conv(), nn.GroupNorm(2, 8)),
        *(nn.InstanceNorm1d(8, track_running_stats=True), nn.InstanceNorm1d(8, eps=0.1)),
    ],
    "spelled-out norms": lambda: [Lambda(_spelled_out_norms)],
    "convnext": lambda: [
        conv(7, padding=3, groups=8),
        Lambda(
            lambda m, x: m.mix(x.transpose(1, 2)).permute(0, 2, 1),
            mix=nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 24), nn.GELU(), nn.Linear(24, 8)),
        ),
    ],
    "rms and l2 norms": lambda: [
        Lambda(lambda m, x: m.norm(x.transpose(1, 2)).transpose(1, 2), norm=nn.RMSNorm(8)),
        conv(),
        Lambda(lambda _, x: functional.normalize(x, dim=1)),
    ],
    "cliffs": lambda: [
        nn.AvgPool1d(4, 3, 1, count_include_pad=False),
        Lambda(lambda _, x: functional.pad(x, (0, 0), "reflect")),
        conv(37, groups=2),
    ],
    "pixel shuffle": lambda: [Lambda(_pixel_shuffle, wide=nn.Conv1d(8, 24, 3))],
    "anti-aliased snake": lambda: [
        Lambda(
            _anti_aliased_snake,
            up=nn.ConvTranspose1d(8, 8, 12, 2, groups=8, bias=False),
            down=conv(12, stride=2, groups=8, bias=False),
            a=_per_channel(),
        )
    ],
    "softmax": lambda: [nn.Softmax(1)],
    "conditioning": lambda: [
        Lambda(lambda m, x: x * (1 + m.style(x.mean(2)).view(1, 8, 1)), style=nn.Linear(8, 8))
    ],
}


def family(name):
    return randomised(vocoder(*FAMILIES[name]()))
