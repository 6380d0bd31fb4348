"""Linear attention written from its equations, and data for it, in the fla convention."""

import numpy as np
import torch


def delta_rule(
    q, k, v, g=None, beta=None, scale=None, initial_state=None, use_qk_l2norm_in_kernel=False, cu_seqlens=None
):
    """Computes in float32 or, given float64, in that."""
    own = q.dtype
    q, k, v = (x.to(torch.promote_types(own, torch.float32)) for x in (q, k, v))
    if use_qk_l2norm_in_kernel:
        q, k = (x * torch.rsqrt((x * x).sum(-1, keepdim=True) + 1e-6) for x in (q, k))
    q, k = (x[0].repeat_interleave(v.shape[2] // x.shape[2], 1) for x in (q, k))
    rows, finals = [v[0, :0]], [v.new_zeros(0, *k.shape[1:], v.shape[3])]
    for n in range(len(cu_seqlens) - 1):
        state = v.new_zeros(finals[0].shape[1:]) if initial_state is None else initial_state[n]
        for t in range(cu_seqlens[n], cu_seqlens[n + 1]):
            if g is not None:
                state = state * g[0, t].exp().reshape(len(state), -1, 1)
            written = v[0, t]
            if beta is not None:
                written = beta[0, t, :, None] * (written - (k[t, :, :, None] * state).sum(1))
            state = state + k[t, :, :, None] * written[:, None]
            rows.append(((scale or k.shape[2] ** -0.5) * q[t, :, :, None] * state).sum(1)[None])
        finals.append(state[None])
    return torch.cat(rows)[None].to(own), torch.cat(finals)


def fla_tensors(batch=1, steps=5, *, sequences=None, per_key=False, dtype=np.float32):
    """With 2 key heads, 4 value heads, K = 3 and V = 5."""
    random = np.random.default_rng(1)
    shapes = {"q": (2, 3), "k": (2, 3), "v": (4, 5), "g": (4, 3) if per_key else (4,), "beta": (4,)}
    tensors = {name: random.uniform(-0.6, 0.6, (batch, steps, *shape)) for name, shape in shapes.items()}
    tensors |= {"g": -abs(tensors["g"]), "beta": abs(tensors["beta"])}
    tensors["initial_state"] = random.uniform(-1, 1, (sequences or batch, 4, 3, 5))
    return {name: array.astype(dtype) for name, array in tensors.items()}


def onnx_tensors(queries=2, values=2, *, per_key=False):
    """With 2 sequences of 5 steps, 2 key heads, K = 3 and V = 4."""
    random = np.random.default_rng(2)
    columns = {"query": queries * 3, "key": 6, "value": values * 4, "beta": values}
    columns["decay"] = values * (3 if per_key else 1)
    tensors = {name: random.uniform(-0.6, 0.6, (2, 5, count)) for name, count in columns.items()}
    tensors |= {"decay": -abs(tensors["decay"]), "beta": abs(tensors["beta"])}
    tensors["past_state"] = random.uniform(-1, 1, (2, values, 3, 4))
    return {name: array.astype(np.float32) for name, array in tensors.items()}
