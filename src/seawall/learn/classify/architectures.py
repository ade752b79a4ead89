"""The layers of each network. Sequences are (row, step, channel) throughout."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seawall.learn.classify.network import NetworkClassifier

_FILTERS = 64
_IMAGE_FILTERS = 20
_IMAGE_BLOCKS = 5


class Input(nn.Module):
    """Adds noise in training, and standardises by what `calibrate` saw."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int, noise: float) -> None:
        super().__init__()
        self.noise = noise
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))

    def calibrate(self, rows: Tensor) -> None:
        self.centre.copy_(rows.mean(dim=0))
        # The floor keeps a flag that is almost never set from dwarfing every other feature.
        self.spread.copy_(rows.std(dim=0, correction=0).clamp(min=0.05))

    def forward(self, rows: Tensor) -> Tensor:
        if self.training and self.noise:
            rows = rows + self.noise * torch.randn_like(rows)
        return ((rows - self.centre) / self.spread).unsqueeze(2)


class Square(nn.Module):
    """Lay a row out column by column in the smallest square that holds it, padded with zeros."""

    def forward(self, steps: Tensor) -> Tensor:
        side = math.isqrt(steps.shape[1] - 1) + 1
        cells = functional.pad(steps.flatten(1), (0, side * side - steps.shape[1]))
        return cells.view(-1, 1, side, side).transpose(2, 3)


class ConvolvePool(nn.Module):
    """A "same" convolution of one channel, ReLU, and max pooling that rounds up.

    As a matrix product over windows it needs no transposes, and trains much faster than Conv1d on a CPU.
    """

    def __init__(self, kernel: int, pool: int) -> None:
        super().__init__()
        self.kernel, self.pool = kernel, pool
        self.filters = nn.Linear(kernel, _FILTERS)

    def forward(self, steps: Tensor) -> Tensor:
        padded = functional.pad(steps.squeeze(2), ((self.kernel - 1) // 2, self.kernel // 2))
        maps = self.filters(padded.unfold(1, self.kernel, 1).contiguous())
        # Seen as a channels-last image one step high, the pooling is vectorised over the filters.
        image = maps.unsqueeze(1).permute(0, 3, 1, 2)
        pooled = functional.max_pool2d(image, (1, self.pool), ceil_mode=True)
        return pooled.permute(0, 2, 3, 1).squeeze(1).relu()


class Recurrent(nn.Module):
    """A stock recurrent layer that gives every step, or the final state of each direction."""

    def __init__(self, layer: nn.RNNBase, *, every_step: bool = False) -> None:
        super().__init__()
        self.layer, self.every_step = layer, every_step

    def forward(self, steps: Tensor) -> Any:
        outputs, state = self.layer(steps.transpose(0, 1))
        if self.every_step:
            return outputs.transpose(0, 1)
        return torch.cat(list(state[0] if isinstance(state, tuple) else state), dim=1)


def _body(spec: NetworkClassifier) -> tuple[list[nn.Module], int]:
    """The layers between the input and the dense head, and the width of what they give."""
    features, units, gru_units = spec.n_features_in_, spec.units, spec.gru_units
    match spec.architecture:
        case "acnn":
            layers: list[nn.Module] = [Square()]
            for channels in [1] + [_IMAGE_FILTERS] * (_IMAGE_BLOCKS - 1):
                convolve = nn.Conv2d(channels, _IMAGE_FILTERS, 3, padding=1)
                layers += [convolve, nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
            side = math.ceil((math.isqrt(features - 1) + 1) / 2**_IMAGE_BLOCKS)
            return [*layers, nn.Flatten()], _IMAGE_FILTERS * side * side
        case "cnn":
            return [ConvolvePool(spec.kernel, spec.pool), nn.Flatten()], _FILTERS * math.ceil(
                features / spec.pool
            )
        case "cnn-lstm":
            return [ConvolvePool(spec.kernel, spec.pool), Recurrent(nn.LSTM(_FILTERS, units))], units
        case "rnn":
            return [Recurrent(nn.RNN(1, units))], units
        case "lstm":
            return [Recurrent(nn.LSTM(1, units))], units
        case "bigru":
            return [Recurrent(nn.GRU(1, gru_units, bidirectional=True))], 2 * gru_units
        case "lstm-bigru":
            lstm = Recurrent(nn.LSTM(1, units), every_step=True)
            bigru = Recurrent(nn.GRU(units, gru_units, bidirectional=True))
            return [lstm, nn.Dropout(spec.dropout), bigru], 2 * gru_units
    raise ValueError(f"there is no architecture {spec.architecture!r}")


def build(spec: NetworkClassifier) -> nn.Sequential:
    """The network, with fresh weights. It gives logits: the softmax is in the loss and in prediction."""
    body, width = _body(spec)
    head = (
        nn.Dropout(spec.dropout),
        nn.Linear(width, spec.dense),
        nn.ReLU(),
        nn.Linear(spec.dense, len(spec.classes_)),
    )
    return nn.Sequential(Input(spec.n_features_in_, spec.noise), *body, *head)


@torch.no_grad()
def initialise(network: nn.Module) -> None:
    """Start so that the first features still reach the output. PyTorch's own start soon forgets them."""
    for module in network.modules():
        for name, values in module.named_parameters(recurse=False):
            if name.startswith("bias"):
                values.zero_()
            elif name.startswith("weight_hh"):
                nn.init.orthogonal_(values)
            elif isinstance(module, nn.Conv2d):
                nn.init.kaiming_uniform_(values, nonlinearity="relu")
            else:
                nn.init.xavier_uniform_(values)
            if name.startswith("bias_hh") and isinstance(module, nn.LSTM | nn.GRU):
                # The second gate is the one that keeps the old state, in both kinds of cell.
                values[module.hidden_size : 2 * module.hidden_size] = 1
