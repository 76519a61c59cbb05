"""What GPU libraries do by default, done on the CPU as their documents describe it."""

import torch


def split_k(a, b, parts, scheme="workspace", step=1):
    """cuBLAS keeps the parts in a workspace, or adds each in place. Triton interleaves them, and adds atomically."""
    places = torch.arange(len(b))
    length = -(-len(b) // parts // step) * step
    owners = places // 32 % parts if scheme == "atomic" else places // length
    total = torch.zeros(len(a), b.shape[1])
    for owner in owners.unique():
        part = a[:, owners == owner].float() @ b[owners == owner].float()
        total = total if scheme == "workspace" else total.to(a.dtype).float()
        total = total + (part if scheme == "in_place" else part.to(a.dtype).float())
    return total


def atomic_index_add(x, index, source):
    """In a random order."""
    total = x.clone()
    for row in torch.randperm(len(index)).tolist():
        total[index[row]] += source[row]
    return total


def atomic_column_sums(terms, block, dtype):
    """Each block of rows is summed in f32."""
    parts = torch.stack([part.sum(0) for part in terms.split(block)]).to(dtype)
    return atomic_index_add(parts.new_zeros(1, terms.shape[1]), [0] * len(parts), parts)[0]


def cut(x, bits):
    """To so many significant bits."""
    return (x.view(torch.int32) & -(1 << (24 - bits))).view(torch.float32)


def tanh_by_parabolas(x):
    """As chips are said to have it: 51 parabolas up to 8, which are good to about 1e-5."""
    size = x.double().abs().clamp(2**-8, 8)
    width = (2 ** size.log2().floor() / 8).clamp(max=0.25)
    middle = (size / width).floor() * width + width / 2
    t, step = (size - middle) / (width * 0.433), width * 0.433
    low, mid, high = ((middle + side * step).tanh() for side in (-1, 0, 1))
    y = mid + t * (high - low) / 2 + t * t * (high - 2 * mid + low) / 2
    return torch.where(x.abs() < 2**-8, x, torch.where(size >= 8, 1, y).float().copysign(x))


TANHS = {
    "rounded": lambda x: x.tanh().half().float(),
    "cut": lambda x: cut(x.tanh(), 12),
    "wavy": lambda x: x.tanh() * (1 + 2**-11 * (1000 * x).sin()),
    "parabolas": tanh_by_parabolas,
}


def transforms(points):
    """Of F(m, 3), by Toom and Cook, for these m + 1 points and infinity."""
    points = torch.tensor(points, dtype=torch.float64)

    def powers(count):
        return torch.cat([points[:, None] ** torch.arange(count), torch.eye(count)[-1:]])

    scales = (points[:, None] - points + torch.eye(len(points))).prod(1)
    scales = torch.cat([scales, torch.ones(1)])[:, None]
    return (
        powers(len(points) - 1).T.float(),
        (powers(3) / scales).float(),
        (powers(len(points) + 1).inverse().T * scales).float(),
    )


POINTS = {2: [0, 1, -1], 4: [0, 1, -1, 2, -2], 6: [0, 1, -1, 2, -2, 0.5, -0.5]}


def winograd(x, weight, tile):
    """With a padding of 1."""
    back, of_taps, of_pixels = transforms(POINTS[tile])
    height, width = x.shape[2:]
    padded = torch.nn.functional.pad(x, (1, 1 + -width % tile, 1, 1 + -height % tile))
    pixels = of_pixels @ padded.unfold(2, tile + 2, tile).unfold(3, tile + 2, tile) @ of_pixels.T
    taps = of_taps @ weight @ of_taps.T
    sums = sum(pixels[:, None, channel] * taps[:, channel, None, None] for channel in range(x.shape[1]))
    return (back @ sums @ back.T).transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]
