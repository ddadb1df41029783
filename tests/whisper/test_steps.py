"""How decoding reaches the server: a few graphs, and several tokens for each round trip."""

from unittest import mock

import teletensor as tt
from support import speech
from support.relay import Relay
from teletensor._lazy import session
from teletensor.models.whisper import Whisper
from teletensor.models.whisper._search import Prefix


def test_the_longest_text_needs_at_most_ten_graphs_and_agrees_with_one_pass(tiny, client):
    whisper = Whisper(client, speech.TINY)
    decoder, search, prompt = whisper._decoder, whisper._search, whisper._vocabulary.prompt("en")
    with mock.patch.object(session, "_put_graph", wraps=session._put_graph) as put:
        caches = whisper._listen(speech.recordings()[0].samples)
        prefix = Prefix(prompt, decoder.prefill(prompt, caches)[-1], caches)
        picks = tt.cat([*search._picks(prefix, 0.0)]).tolist()
    assert len(prompt + picks) == 448
    assert len({call.args[1] for call in put.call_args_list}) <= 10
    states = decoder(client.tensor(prompt + picks[:-1]), 0, caches, 447)[len(prompt) :]
    logits = states.linear(search.head, search.later_bias)
    shortfall = logits.amax(1) - logits.gather(1, client.tensor(picks[1:])[:, None])[:, 0]
    assert shortfall.amax().item() < 1e-3


def test_a_slow_link_carries_more_tokens_at_a_time(tiny, server):
    samples = speech.recordings()[0].samples
    with Relay(server.port) as relay, tt.connect(relay.url) as client:
        relay.delay_seconds = 0.3
        whisper = Whisper(client, speech.TINY)
        whisper.transcribe(samples, language="en")
        before = client.stats.requests
        heard = whisper.transcribe(samples, language="en")
        assert heard == tiny.transcribe(samples, language="en")
        assert client.stats.requests - before <= len(heard.tokens) / 4
