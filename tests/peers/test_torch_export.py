"""`client.models.push` of a `torch.nn.Module`. Its imports are local: `make test` lacks PyTorch."""

import collections

import numpy as np
import pytest

import teletensor as tt

# The exporter warns of each Python branch and each write to an input that it traces.
pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]


def test_a_module_is_exported_in_eval_mode_and_left_as_it_was(client):
    import torch
    from torch import nn

    net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    net[3].eval()
    before = {name: each.clone() for name, each in net.state_dict().items()}

    model = client.models.push(
        "net", net, example=(torch.randn(2, 4),), dynamic={"input": {0: "batch"}}
    )
    x = torch.randn(5, 4)
    scores = model(x)["output"]

    assert [each.training for each in net] == [True, True, True, False]
    assert all(each.equal(before[name]) for name, each in net.state_dict().items())
    assert model.inputs == [("input", tt.float32, ("batch", 4))]
    np.testing.assert_allclose(scores, net.eval()(x).detach(), atol=1e-5)


def test_inputs_and_outputs_get_the_names_that_forward_gives_them(client):
    import torch

    Result = collections.namedtuple("Result", "total x extra")

    class Mixer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x, unused=None, pair=None, *, flip=False):
            self.calls += 1
            total = x.mul_(2) + pair[0] - pair[1]
            return Result(-total if flip else total, x + 1, {"none": None, "max": total.max()})

    mixer, x = Mixer(), torch.ones(2)
    example = {"flip": True, "pair": (torch.ones(2), np.ones(2, np.float32)), "x": x}
    model = client.models.push("mixer", mixer, example=example)
    assert (mixer.calls.item(), x.tolist()) == (0, [1, 1])
    assert [each.name for each in model.inputs] == ["x", "pair_0", "pair_1"]
    outputs = {name: each.tolist() for name, each in model([1, 2], [10, 20], [3, 3]).items()}
    assert outputs == {"total": [-9, -21], "x_output": [3, 5], "extra_max": 21}


def test_a_transformers_model_takes_its_tokenizers_output(client, tmp_path):
    import torch
    from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel, BertTokenizer

    name = tmp_path
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "short", "text", "and", "another"]
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
    BertModel(config).bfloat16().save_pretrained(name)
    BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(name)

    tokenizer = AutoTokenizer.from_pretrained(name)
    net = AutoModel.from_pretrained(name, dtype=torch.float32)
    example = tokenizer(["a short text", "another"], padding=True, return_tensors="pt")
    free = {key: {0: "batch", 1: "length"} for key in example}
    model = client.models.push("encoder", net, example=example, dynamic=free)

    inputs = tokenizer(["text", "a text and a short text", "a"], padding=True, return_tensors="pt")
    got, expected = model(**inputs), net(**inputs)
    assert list(got) == ["last_hidden_state", "pooler_output"]
    for key, each in got.items():
        np.testing.assert_allclose(each, expected[key].detach(), atol=1e-4)


def test_a_module_that_cannot_be_exported_names_the_cause(client, capfd):
    import torch

    class Eigenvalues(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.eigvalsh(x)

    x = torch.eye(2)
    for options, words in [
        ({}, "needs example="),
        ({"example": (x, x)}, "does not fit Eigenvalues.forward"),
        ({"example": [[1.0]]}, "must hold a PyTorch tensor"),
        ({"example": x, "dynamic": {"y": {0: "rows"}}}, "dynamic: unknown input 'y'"),
        ({"example": x}, "cannot export this Eigenvalues: .*linalg_eig"),
    ]:
        with pytest.raises(tt.ArgumentError, match=words):
            client.models.push("refused", Eigenvalues(), **options)
    half = torch.nn.Sequential(Eigenvalues())
    half.unused = torch.nn.Parameter(torch.ones(1, dtype=torch.bfloat16))
    with pytest.raises(tt.ArgumentError, match=r"try module\.float\(\)"):
        client.models.push("refused", half, example=x)
    assert (client.stats.requests, capfd.readouterr().out) == (0, "")


def test_pytorchs_own_transformer_layer_is_exported(client):
    import torch

    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    x = torch.randn(2, 5, 8)
    result = client.models.push("layer", layer, example=x)(x)["output"]
    np.testing.assert_allclose(result, layer(x).detach(), atol=1e-5)
    assert torch.backends.mha.get_fastpath_enabled()
