"""Trains a small tagger on one thread and on two, and gets the same weights. Run it, or give it to pytest."""

import torch
from torch.nn.utils.rnn import pack_sequence

import seqparity

WORDS = 12


def batch() -> tuple[torch.nn.utils.rnn.PackedSequence, torch.Tensor]:
    """Sentences of unequal lengths. A word's tag says whether the next word has a higher number."""
    sentences = [torch.randint(WORDS, (length,)) for length in torch.randint(3, 30, (48,)).tolist()]
    tags = [(words.roll(-1, 0) > words).float() for words in sentences]
    inputs = [torch.eye(WORDS)[words] for words in sentences]
    return pack_sequence(inputs, enforce_sorted=False), pack_sequence(tags, enforce_sorted=False).data


def train(threads: int) -> tuple[dict[str, torch.Tensor], float]:
    """The weights, and the share of right tags in the last batch."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    lstm = seqparity.nn.LSTM(WORDS, 32, num_layers=2, bidirectional=True, dropout=0.1, proj_size=8)
    optimizer = torch.optim.Adam(lstm.parameters(), lr=0.02)
    for _ in range(120):
        inputs, tags = batch()
        # The score is read off the output, since PyTorch's own Linear may sum by the number of threads.
        output = lstm(inputs)[0].data
        scores = output[:, 0] + output[:, 8]
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(scores, tags).backward()
        optimizer.step()
    return lstm.state_dict(), ((scores > 0) == tags).float().mean().item()


def test_threads_do_not_change_the_weights() -> None:
    before = torch.get_num_threads()
    (one, accuracy), (two, _) = train(1), train(2)
    torch.set_num_threads(before)
    assert accuracy > 0.9
    assert all(torch.equal(one[name], two[name]) for name in one)
    print(f"{accuracy:.0%} of the tags are right, and all {len(one)} tensors are identical")


if __name__ == "__main__":
    test_threads_do_not_change_the_weights()
