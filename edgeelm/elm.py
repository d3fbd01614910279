"""The extreme learning machine: a frozen random hidden layer, and a ridge solve for the weights after it."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

FOLDS = 5
NEVER_HELD_OUT = FOLDS
"""The fold of examples that every fit sees, such as a class's only photo."""

_RIDGES = [1e-5 * 4**step for step in range(12)]
_FIRST_RIDGE_TRIED = 5


class HiddenLayer(torch.nn.Module):
    """Random ReLU units beside the standardised features. Pretrained features are too good to replace."""

    mean: Tensor
    gain: Tensor
    weights: Tensor
    offsets: Tensor

    def __init__(self, mean: Tensor, gain: Tensor, sample: Tensor, units: int, seed: int) -> None:
        """`sample` holds rows of features, by which the units' inputs are scaled to a spread of about 1."""
        super().__init__()
        random = torch.Generator().manual_seed(seed)
        length = ((sample - mean) * gain).square().sum(dim=1).mean().sqrt().clamp(min=1e-6)
        self.register_buffer("mean", mean)
        self.register_buffer("gain", gain)
        self.register_buffer("weights", torch.randn(len(mean), units, generator=random) / length)
        self.register_buffer("offsets", torch.randn(units, generator=random) / 2)
        self.width = len(mean) + units

    def standardise(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.gain

    def forward(self, features: Tensor) -> Tensor:
        standard = self.standardise(features)
        return torch.cat([standard, torch.relu(standard @ self.weights + self.offsets)], dim=-1)


class Readout(torch.nn.Module):
    """The final MatMul by beta, and its bias."""

    beta: Tensor
    bias: Tensor

    def __init__(self, beta: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("beta", beta.float().contiguous())
        self.register_buffer("bias", bias.float().contiguous())

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden @ self.beta + self.bias


def standardising_gain(sample: Tensor, damping: float) -> Tensor:
    """1 / spread of each column. `damping` keeps a column that barely varies from being blown up."""
    spread = sample.std(dim=0, correction=0)
    return 1 / (spread + damping * spread.mean() + 1e-4)


def balancing_weights(counts: Tensor) -> Tensor:
    """A weight for each class's examples, which gives every class the same total."""
    return counts.sum() / len(counts) / counts.clamp(min=1)


@dataclass(frozen=True)
class Solution:
    readout: Readout
    fold_readouts: dict[int, Readout]
    """For each fold, the readout fitted without it."""
    ridge: float
    held_out_error: float | None
    """Weighted mean squared error on held-out folds; None if nothing could be held out."""


class RidgeRegression:
    """Sums the normal equations batch by batch, for each fold apart. Its memory is fixed by its width."""

    def __init__(self, width: int, outputs: int) -> None:
        self._width = width + 1
        # Each fold's weighted moments of [hidden, 1, targets].
        self._moments: dict[int, Tensor] = {}
        self._columns = self._width + outputs

    def add(self, hidden: Tensor, targets: Tensor, weights: Tensor, fold: int) -> None:
        if not weights.sum() > 0:
            return
        rows = torch.cat([hidden, torch.ones(len(hidden), 1), targets], dim=1).mul_(weights.sqrt()[:, None])
        if fold not in self._moments:
            self._moments[fold] = torch.zeros(self._columns, self._columns, dtype=torch.float64)
        self._moments[fold] += rows.T @ rows

    def covariance(self, columns: int, without_fold: int | None = None) -> tuple[Tensor, Tensor]:
        """The mean and covariance of the first hidden columns."""
        keep = torch.tensor([*range(columns), self._width - 1])
        parts = [moments[keep][:, keep] for fold, moments in self._moments.items() if fold != without_fold]
        total = torch.stack(parts).sum(dim=0)
        mean = total[-1, :-1] / total[-1, -1]
        return mean, total[:-1, :-1] / total[-1, -1] - torch.outer(mean, mean)

    def solve(self) -> Solution:
        """Fit with the ridge that does best on held-out folds."""
        total = sum(self._moments.values(), torch.zeros((), dtype=torch.float64))
        folds = sorted(set(self._moments) - {NEVER_HELD_OUT}) if len(self._moments) > 1 else []

        @cache
        def trial(step: int) -> tuple[float, dict[int, Tensor]]:
            fits = {fold: self._fit(total - self._moments[fold], _RIDGES[step]) for fold in folds}
            return sum(self._error(self._moments[fold], fits[fold]) for fold in folds), fits

        # The error has one valley, so walk downhill rather than try every ridge.
        step = _FIRST_RIDGE_TRIED
        for direction in (1, -1):
            while 0 <= step + direction < len(_RIDGES) and trial(step + direction)[0] < trial(step)[0]:
                step += direction
        error, fits = trial(step)
        held_out = sum(float(self._moments[fold][self._width - 1, self._width - 1]) for fold in folds)
        final = self._fit(total, _RIDGES[step])
        return Solution(
            Readout(final[:-1], final[-1]),
            {fold: Readout(weights[:-1], weights[-1]) for fold, weights in fits.items()},
            _RIDGES[step],
            error / held_out if folds else None,
        )

    def _fit(self, moments: Tensor, ridge: float) -> Tensor:
        """Beta, with the bias as its last row."""
        width = self._width
        gram = moments[:width, :width].clone()
        gram.diagonal()[:-1] += ridge * gram[-1, -1]  # the bias goes free
        factor, failed = torch.linalg.cholesky_ex(gram)
        if failed:  # rounding in the sums outweighs so small a ridge
            return self._fit(moments, ridge * 4)
        return torch.cholesky_solve(moments[:width, width:], factor)

    def _error(self, moments: Tensor, fit: Tensor) -> float:
        residual = torch.cat([fit, -torch.eye(fit.shape[1])])
        return float((residual * (moments @ residual)).sum())
