"""A stand-in for a Triton kernel, in plain PyTorch: the gated delta rule with fla's signature."""

import itertools

import torch


def chunk_gated_delta_rule(q, k, v, g, beta, initial_state=None, output_final_state=False, cu_seqlens=None):
    group, shape = v.shape[2] // k.shape[2], (v.shape[2], k.shape[3], v.shape[3])
    queries, keys = (x[0].float().repeat_interleave(group, 1)[:, :, None] for x in (q, k))
    values, decays, rates = v[0, :, :, None].float(), g[0, :, :, None, None].exp(), beta[0, :, :, None, None]
    rows, finals = [values[:0]], [g.new_zeros(0, *shape)]
    for n, (start, end) in enumerate(itertools.pairwise(cu_seqlens.tolist())):
        state = g.new_zeros(shape) if initial_state is None else initial_state[n]
        for t in range(start, end):
            state = state * decays[t]
            state = state + keys[t].mT * (rates[t] * (values[t] - keys[t] @ state))
            rows.append((queries[t] @ state)[None])
        finals.append(state[None])
    o = torch.cat(rows).reshape(v.shape) * k.shape[3] ** -0.5
    return o.to(v.dtype), torch.cat(finals) if output_final_state else None
