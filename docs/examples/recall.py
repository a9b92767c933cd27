"""Trains Taylor attention on associative recall, and then decodes from its state.

A sequence lists pairs of a name and a value, and then lists them again in another order. In the
second half, the model must follow each name with its value.
"""

import portile
import torch
from torch import Tensor, nn

symbols, pairs, width, heads, d = 16, 8, 32, 2, 16
torch.manual_seed(0)


def draw(count: int) -> Tensor:
    names = torch.rand(count, symbols).argsort()[:, :pairs]
    listed = torch.stack([names, symbols + torch.randint(symbols, (count, pairs))], -1)
    again = listed.take_along_dim(torch.rand(count, pairs, 1).argsort(1), 1)
    return torch.cat([listed, again], 1).flatten(1)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(2 * symbols, width)
        self.project = nn.Linear(2 * width, 3 * heads * d)
        self.predict = nn.Linear(heads * d, 2 * symbols)

    def forward(self, tokens: Tensor, state: portile.Tensor | None = None) -> Tensor:
        """The logits that follow each token but the first, as each also sees the one before it."""
        x = self.embed(tokens)
        x = self.project(torch.cat([x[:, :-1], x[:, 1:]], -1))
        q, k, v = x.unflatten(-1, (3, heads, d)).permute(2, 0, 3, 1, 4)
        out: Tensor = portile.taylor_attention(q, k, v, causal=True, state=state)
        logits: Tensor = self.predict(out.transpose(1, 2).flatten(2))
        return logits


def answers(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The logits for the values of the second half, and those values."""
    return logits[:, 2 * pairs - 1 :: 2].flatten(0, 1), tokens[:, 2 * pairs + 1 :: 2].flatten()


model = Model()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
for _ in range(400):
    tokens = draw(64)
    optimizer.zero_grad()
    torch.autograd.backward(nn.functional.cross_entropy(*answers(model(tokens), tokens)))
    optimizer.step()

with torch.no_grad():
    tokens = draw(256)
    whole = model(tokens)
    logits, values = answers(whole, tokens)
    recalled = (logits.argmax(-1) == values).float().mean()
    assert recalled > 0.99, recalled
    print(f"It recalls {recalled:.1%} of the values in new sequences.")

    # The state stays on the device, and has the same size however many tokens it has seen.
    state = portile.taylor_state((len(tokens), heads), d, d)
    steps = [model(tokens[:, n : n + 2], state) for n in range(tokens.shape[1] - 1)]
    torch.testing.assert_close(torch.cat(steps, 1), whole, rtol=1e-3, atol=1e-3)
    print("Decoding token by token matches the whole sequence.")
