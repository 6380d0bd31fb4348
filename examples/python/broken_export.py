"""Writes a GRU's weights.pt, its export good.onnx, and broken.onnx, which has lost an attribute."""

import onnx
import torch

if __name__ == "__main__":
    torch.manual_seed(1)
    gru = torch.nn.GRU(20, 32, num_layers=2, bidirectional=True)
    torch.save(gru.state_dict(), "weights.pt")
    torch.onnx.export(gru, (torch.randn(7, 2, 20),), "good.onnx", dynamo=False)

    model = onnx.load("good.onnx")
    last = [node for node in model.graph.node if node.op_type == "GRU"][-1]
    next(a for a in last.attribute if a.name == "linear_before_reset").i = 0
    onnx.save(model, "broken.onnx")
