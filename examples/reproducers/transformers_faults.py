"""A fault of transformers' gated delta rule, with only its API: python transformers_faults.py NAME

It exits with 0 if the fault shows.
"""

import sys

import torch
from transformers.models.qwen3_next import modeling_qwen3_next


def grouped_gradient():
    """With one step and a key of 1, the query's gradient is the sum over the value heads of v * upstream."""
    q, k = (torch.ones(1, 1, 1, 1, dtype=torch.bfloat16, requires_grad=True) for _ in "qk")
    v = torch.tensor([1 + 2**-7, -1], dtype=torch.bfloat16).reshape(1, 1, 2, 1)
    upstream = torch.tensor([1 + 2**-7, 1 + 2**-6], dtype=torch.bfloat16).reshape(v.shape)
    g, beta = torch.zeros(1, 1, 2), torch.ones(1, 1, 2)
    output, _ = modeling_qwen3_next.torch_recurrent_gated_delta_rule(q, k, v, g=g, beta=beta)
    output.backward(upstream)
    return q.grad.item(), (v.double() * upstream.double()).sum().item()


got, expected = globals()[sys.argv[1]]()
print(f"got {got}, expected {expected}")
sys.exit(int(abs(got - expected) <= abs(expected) / 128))
