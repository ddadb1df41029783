"""`linear` with 16-bit weights on the server, over loopback, against PyTorch in process."""

import functools

import numpy as np
import torch

import teletensor as tt
from harness import race, table_head, table_row, verdict
from server import served

SIDE = 4096
# One rounding to bfloat16 is 2^-9 of a value at most.
TOLERANCE = 2**-8


def _ratio(client: tt.Client, dtype: torch.dtype, rows: int) -> float:
    x, weight = torch.randn(rows, SIDE).to(dtype), torch.randn(SIDE, SIDE).to(dtype)
    resident, resident_weight = client.tensor(x), client.tensor(weight)

    def ours() -> tt.Tensor:
        result = resident.linear(resident_weight)
        client.sync()
        return result

    expected = (x.double() @ weight.double().T).numpy()
    error = ours().numpy().astype(float) - expected
    assert np.linalg.norm(error) < TOLERANCE * np.linalg.norm(expected)
    theirs = functools.partial(torch.nn.functional.linear, x, weight)
    wide = functools.partial(torch.nn.functional.linear, x.float(), weight.float())
    seconds = race({"ours": ours, "theirs": theirs, "wide": wide}, rounds=9 if rows == 1 else 2)
    ratio = seconds["theirs"] / seconds["ours"]
    name = str(dtype).removeprefix("torch.")
    table_row(
        name, rows, seconds["ours"] * 1e3, seconds["theirs"] * 1e3, ratio, seconds["wide"] * 1e3
    )
    return ratio


def linear() -> None:
    columns = "Dtype", "Rows", "ms", "PyTorch ms", "Ratio", "PyTorch in float32, ms"
    table_head(f"linear by a weight of {SIDE} x {SIDE}", *columns)
    with served("--device", "cpu") as server, tt.connect(server.url) as client:
        dtypes = torch.float16, torch.bfloat16
        ratios = [_ratio(client, dtype, rows) for dtype in dtypes for rows in (1, 512)]
    print()
    verdict("worst", min(ratios), least=1)
