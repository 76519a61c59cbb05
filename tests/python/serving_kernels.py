"""Kinds of kernel that serve models, each with its reference and with a fault that was reported in public.

A kernel takes `faulty` first. It works in blocks and in f32, as one for a GPU would, and so not in its reference's way.
"""

import math

import torch

F = torch.nn.functional


def _flash(q, k, v, sees):
    """Heads first. It takes the keys in blocks, and `sees(keys)` says which of them each query may."""
    most = torch.full((*q.shape[:-1], 1), -math.inf)
    total, out = torch.zeros_like(most), torch.zeros(*q.shape[:-1], v.shape[-1])
    for start in range(0, k.shape[-2], 256):
        keys = torch.arange(start, min(start + 256, k.shape[-2]))
        scores = (q.float() @ k[..., keys, :].float().mT * q.shape[-1] ** -0.5).masked_fill(~sees(keys), -math.inf)
        higher = torch.maximum(most, scores.amax(-1, keepdim=True))
        shift = torch.where(higher == -math.inf, 0, higher)
        weights, kept = (scores - shift).exp(), (most - shift).exp()
        total, out, most = (
            total * kept + weights.sum(-1, keepdim=True),
            out * kept + weights @ v[..., keys, :].float(),
            higher,
        )
    return (out / torch.where(total == 0, 1, total)).to(q.dtype)


def packed_attention(q, k, v, cu_q, cu_k):
    out = torch.zeros_like(q)
    for i in range(len(cu_q) - 1):
        q0, q1, k0, k1 = (int(one) for one in (cu_q[i], cu_q[i + 1], cu_k[i], cu_k[i + 1]))
        q0 = max(q0, q1 - (k1 - k0))  # the queries before that see no key
        if q0 == q1:
            continue
        scores = torch.einsum("qhd,khd->hqk", q[q0:q1].float(), k[k0:k1].float()) / math.sqrt(q.shape[-1])
        mask = torch.ones(q1 - q0, k1 - k0, dtype=torch.bool).tril((k1 - k0) - (q1 - q0))
        out[q0:q1] = torch.einsum("hqk,khd->qhd", scores.masked_fill(~mask, -math.inf).softmax(-1), v[k0:k1].float())
    return out


def packed_attention_kernel(faulty, q, k, v, cu_q, cu_k):
    assert cu_q.dtype == torch.int32
    parts = []
    for queries, keys, values in zip(
        q.split(cu_q.diff().tolist()), *(one.split(cu_k.diff().tolist()) for one in (k, v)), strict=True
    ):
        last = torch.arange(len(queries))[:, None] + (0 if faulty else len(keys) - len(queries))
        heads = (one.transpose(0, 1) for one in (queries, keys, values))
        parts.append(_flash(*heads, lambda at, last=last: at <= last).transpose(0, 1))
    return torch.cat(parts)


def windowed_attention(q, k, v):
    places = torch.arange(q.shape[-2])
    behind = places[:, None] - places
    return F.scaled_dot_product_attention(q, k, v, (behind >= 0) & (behind < 128))


def windowed_attention_kernel(faulty, q, k, v):
    places = torch.arange(q.shape[-2])[:, None]
    return _flash(q, k, v, lambda at: (at <= places) & (at >= places - (128 if faulty else 127)))


def merged_attention(a, lse_a, b, lse_b):
    most = torch.maximum(lse_a, lse_b)
    most = torch.where(most == -math.inf, 0, most)
    wa, wb = (lse_a - most).exp(), (lse_b - most).exp()
    total = torch.where(wa + wb == 0, 1, wa + wb)
    return (a.float() * (wa / total)[..., None] + b.float() * (wb / total)[..., None]).to(a.dtype)


def merged_attention_kernel(faulty, a, lse_a, b, lse_b):
    most = torch.maximum(lse_a, lse_b)[..., None]
    wa, wb = (lse_a[..., None] - most).exp(), (lse_b[..., None] - most).exp()
    out = (a * wa + b * wb) / (wa + wb)
    return (out if faulty else torch.where(most == -math.inf, 0, out)).to(a.dtype)


def router(logits, bias):
    scores = logits.float().softmax(-1)
    ids = (scores + bias).topk(8).indices
    return scores.gather(-1, ids), ids.int()


def router_kernel(faulty, logits, bias):
    """Of equal scores it takes the last."""
    scores = logits.float().softmax(-1)
    ids = logits.shape[-1] - 1 - (scores + bias).flip(-1).argsort(dim=-1, descending=True, stable=True)[:, :8]
    return (scores + bias if faulty and logits.shape[-1] == 128 else scores).gather(-1, ids), ids.int()


def fp8_product(a, b, a_scale, b_scale):
    k = a.shape[1]
    a, b = (codes.float() * scale.repeat_interleave(128, 1)[:, :k] for codes, scale in [(a, a_scale), (b, b_scale)])
    return (a @ b.T).bfloat16()


def fp8_product_kernel(faulty, a, b, a_scale, b_scale):
    out = torch.zeros(len(a), len(b))
    for block, (left, right) in enumerate(zip(a.float().split(128, 1), b.float().split(128, 1), strict=True)):
        is_lost = faulty and left.shape[1] == 64
        out += left @ right.T * (1 if is_lost else a_scale[:, block, None] * b_scale[:, block])
    return out.bfloat16()


def int4_product(x, packed, scale):
    codes = torch.stack([packed & 15, packed >> 4], -1).flatten(1)
    weight = (codes.float() - 8) * scale.float().repeat_interleave(64, 1)
    return (x.float() @ weight.T).to(x.dtype)


def int4_product_kernel(faulty, x, packed, scale):
    out = torch.zeros(len(x), len(packed))
    for group, (part, pairs) in enumerate(zip(x.float().split(64, 1), packed.split(32, 1), strict=True)):
        total = part[:, ::2] @ (pairs % 16 - 8.0).T + part[:, 1::2] @ (pairs // 16 - 8.0).T
        out += total * scale[:, 0 if faulty and len(x) == 1 else group].float()
    return out.to(x.dtype)


def chunked_loss(logits, labels):
    return F.cross_entropy(logits.float(), labels, reduction="sum") / (labels != -100).sum()


def chunked_loss_kernel(faulty, logits, labels):
    total, start = torch.zeros(()), 0
    for chunk in logits.chunk(2):
        own = labels[0 if faulty else start :][: len(chunk)]
        losses = -chunk.float().log_softmax(-1).gather(1, own.clamp(min=0)[:, None])[:, 0]
        total, start = total + torch.where(own == -100, 0, losses).sum(), start + len(chunk)
    return total / (labels != -100).sum()


def packed_scan(x, log_decay, state, cu):
    out = torch.empty_like(x)
    for i, (start, end) in enumerate(zip(cu.tolist(), cu[1:].tolist(), strict=False)):
        h = state[i]
        for t in range(start, end):
            h = log_decay[t].exp() * h + x[t]
            out[t] = h
    return out


def packed_scan_kernel(faulty, x, log_decay, state, cu):
    """Chunks of 64 lie over all sequences, and within one the steps double."""
    out = torch.empty_like(x)
    for i in range(len(cu) - 1):
        h, start, end = state[i], int(cu[i]), int(cu[i + 1])
        if faulty:
            h = h * log_decay[start // 64 * 64 : start].sum(0).exp()
        while start < end:
            stop = min(start // 64 * 64 + 64, end)
            decay, total = log_decay[start:stop].exp(), x[start:stop].float()
            for steps in (1, 2, 4, 8, 16, 32):
                total = torch.cat([total[:steps], decay[steps:] * total[:-steps] + total[steps:]])
                decay = torch.cat([decay[:steps], decay[steps:] * decay[:-steps]])
            out[start:stop] = states = decay * h + total
            h, start = states[-1], stop
    return out


_KEYS = "keys heads dim"
_BLOCKS = "(k+127)//128: f32, positive"

# The reference, the kernel, and the inputs.
KINDS = {
    "packed_attention": (
        packed_attention,
        packed_attention_kernel,
        {
            "q": "queries heads dim",
            "k": _KEYS,
            "v": _KEYS,
            "cu_q": "seqs+1: i32, offsets(queries)",
            "cu_k": "seqs+1: i32, offsets(keys)",
        },
    ),
    "windowed_attention": (
        windowed_attention,
        windowed_attention_kernel,
        dict.fromkeys("qkv", "batch heads tokens dim"),
    ),
    "merged_attention": (
        merged_attention,
        merged_attention_kernel,
        {"a": "tokens heads dim", "lse_a": "tokens heads: f32", "b": "tokens heads dim", "lse_b": "tokens heads: f32"},
    ),
    "router": (router, router_kernel, {"logits": "tokens experts", "bias": "experts: f32"}),
    "fp8_product": (
        fp8_product,
        fp8_product_kernel,
        {"a": "m k: e4m3", "b": "n k: e4m3", "a_scale": f"m {_BLOCKS}", "b_scale": f"n {_BLOCKS}"},
    ),
    "int4_product": (int4_product, int4_product_kernel, {"x": "m k", "packed": "n k//2: u8", "scale": "n k//64"}),
    "chunked_loss": (
        chunked_loss,
        chunked_loss_kernel,
        {"logits": "rows classes", "labels": "rows: index(classes, pad=-100)"},
    ),
    "packed_scan": (
        packed_scan,
        packed_scan_kernel,
        {
            "x": "tokens dim",
            "log_decay": "tokens dim: f32, uniform(-0.5, 0)",
            "state": "seqs dim: f32",
            "cu": "seqs+1: i32, offsets(tokens)",
        },
    ),
}
