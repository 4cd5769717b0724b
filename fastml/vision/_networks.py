"""The networks, for images of any size from 8 × 8. Images run from −1 to 1."""

import torch
from torch import Tensor, nn

from fastml.vision._folders import Header


def _halvings(shape: Header) -> int:
    """That bring the shorter side down to 1."""
    return min(shape.height, shape.width).bit_length() - 1


def _widths(width: int, count: int) -> list[int]:
    return [width << min(level, 3) for level in range(count)]


class _Norm(nn.GroupNorm):
    """Instance normalisation, which is what the papers' batches of one come to. No image depends on its batch."""

    def __init__(self, n_channels: int, affine: bool = True) -> None:
        super().__init__(n_channels, n_channels, affine=affine)

    def forward(self, features: Tensor) -> Tensor:
        """Centred first, as PyTorch's variance of a nearly flat channel would lose its digits."""
        return super().forward(features - features.detach().mean((2, 3), keepdim=True))


def _down(n_in: int, n_out: int) -> nn.Module:
    return nn.Conv2d(n_in, n_out, 4, 2, 1)


def _up(n_in: int, n_out: int, shape: Header, level: int) -> nn.Module:
    """It undoes `_down`, back to the size after `level` halvings, though that be odd."""
    return nn.ConvTranspose2d(n_in, n_out, 4, 2, 1, (shape.height >> level & 1, shape.width >> level & 1))


def initialised(network: nn.Module) -> nn.Module:
    """As in both GANs' papers."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, std=0.02), nn.init.zeros_(layer.bias)
    return network


def encoder_and_decoder(shape: Header, width: int, code_size: int) -> tuple[nn.Module, nn.Module]:
    depth = max(_halvings(shape) - 2, 1)
    widths = [shape.n_channels, *_widths(width, depth)]
    grid = torch.Size([widths[-1], shape.height >> depth, shape.width >> depth])
    encoder, decoder = nn.Sequential(), nn.Sequential(nn.Linear(code_size, grid.numel()), nn.Unflatten(1, grid))
    for level in range(depth):
        encoder.extend([_down(widths[level], widths[level + 1]), nn.LeakyReLU(0.2)])
    for level in reversed(range(depth)):
        decoder.extend([nn.LeakyReLU(0.2), _up(widths[level + 1], widths[level], shape, level)])
    return encoder.extend([nn.Flatten(), nn.Linear(grid.numel(), code_size)]), decoder.append(nn.Tanh())


class UNet(nn.Module):
    """Isola and others (2017). Each level on the way up also sees its level on the way down."""

    def __init__(self, shape: Header, n_outputs: int, width: int) -> None:
        super().__init__()
        depth = min(_halvings(shape), 8)
        widths, self.downs, self.ups = [shape.n_channels, *_widths(width, depth)], nn.ModuleList(), nn.ModuleList()
        for level in range(depth):
            outer, inner, is_last = widths[level], widths[level + 1], level == depth - 1
            down = [nn.LeakyReLU(0.2)] * (level > 0) + [_down(outer, inner)] + [_Norm(inner)] * (0 < level < depth - 1)
            up = [nn.ReLU(), _up(inner if is_last else 2 * inner, outer if level else n_outputs, shape, level)]
            up += [_Norm(outer) if level else nn.Tanh()] + [nn.Dropout(0.5)] * (level >= 4 and not is_last)
            self.downs.append(nn.Sequential(*down)), self.ups.append(nn.Sequential(*up))

    def forward(self, images: Tensor) -> Tensor:
        levels = [images]
        for down in self.downs:
            levels.append(down(levels[-1]))
        result = self.ups[-1](levels.pop())
        for up in reversed(self.ups[:-1]):
            result = up(torch.cat([levels.pop(), result], 1))
        return result


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def residual_generator(shape: Header, width: int) -> nn.Module:
    """Zhu and others (2017): two halvings, and nine residual blocks from 256 pixels, six from 64, or else three."""

    def keeping_size(n_in: int, n_out: int, side: int) -> nn.Module:
        return nn.Conv2d(n_in, n_out, side, padding=side // 2, padding_mode="reflect")

    def finished(layer: nn.Module) -> list[nn.Module]:
        return [layer, _Norm(layer.out_channels, affine=False), nn.ReLU()]

    layers, inner = finished(keeping_size(shape.n_channels, width, 7)), 4 * width
    for level in range(2):
        layers += finished(nn.Conv2d(width << level, 2 * width << level, 3, 2, 1))
    for _ in range(9 if _halvings(shape) >= 8 else 6 if _halvings(shape) >= 6 else 3):
        layers.append(_Residual(*finished(keeping_size(inner, inner, 3)), *finished(keeping_size(inner, inner, 3))[:2]))
    for level in 1, 0:  # these halvings round up
        extra = tuple((side - 1) >> level & 1 for side in shape[:2])
        layers += finished(nn.ConvTranspose2d(2 * width << level, width << level, 3, 2, 1, extra))
    return nn.Sequential(*layers, keeping_size(width, shape.n_channels, 7), nn.Tanh())


def patch_discriminator(shape: Header, width: int) -> nn.Module:
    """A score for each patch: of 70 × 70 pixels, or for images under 32 pixels of 34, or under 16 of 16."""
    depth = min(max(_halvings(shape) - 2, 1), 3)
    widths = _widths(width, depth + 1)
    layers = [_down(shape.n_channels, width), nn.LeakyReLU(0.2)]
    for level in range(1, depth + 1):
        stride = 2 if level < depth else 1
        layers += [nn.Conv2d(widths[level - 1], widths[level], 4, stride, 1), _Norm(widths[level]), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(widths[-1], 1, 4, 1, 1))
