from functools import partial
from itertools import product
from operator import itemgetter

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.plain_model import PlainModel
from r3net import R3NetError
from r3net.model.decoding.beam import beam_search
from r3net.model.decoding.greedy import greedy
from r3net.model.decoding.state import DecoderState
from r3net.model.dropout import Dropout
from r3net.model.graphs import Step
from r3net.model.interface import ImagePairs, Targets
from r3net.model.paper.encoder import RelationEmbedding
from r3net.model.paper.network import R3Net
from r3net.model.settings import END, PAD, START, DataShape, ModelSettings
from r3net.predictors.trained.networks import call
from r3net.registry.variants import Variant
from r3net.training.inference import decoder_state
from r3net.training.sampler import loss_shares
from tests.support import ROOT, shared

SIZES = {"width": 16, "localizer_width": 64, "lstm_size": 28, "visual_size": 20, "word_size": 12}


def tiny(variant="r3net_ssp", words=9, seed=0):
    torch.manual_seed(seed)
    network = Variant(variant).build(SIZES, DataShape(6, 2, 3, words, 5)).eval()
    return network, ImagePairs(torch.randn(6, 6, 6), torch.tensor([0, 0, 3, 3]), torch.tensor([1, 2, 4, 5]))


def targets(halves=True):
    tokens = torch.tensor([[2, 4, 5, 3, 0], [2, 6, 3, 0, 0], [2, 4, 7, 8, 3], [2, 6, 3, 0, 0]])
    lengths, changed = (tokens != PAD).sum(1, keepdim=True) - 1, torch.tensor([1.0, 0, 1, 0])
    shares = loss_shares(lengths, changed == 0, halves) | {"changed_share": torch.full((4,), 0.25)}
    return Targets(tokens[:, None], lengths, skeleton=(torch.rand(4, 5) > 0.5).float(), changed=changed, **shares)


def loss_terms(network, encoded, wanted):
    return torch.stack(list(network.loss_terms(encoded, wanted).values()))


def teacher_forced(network, change, tokens):
    packed = pack_padded_sequence(tokens, [tokens.shape[1]] * len(tokens), batch_first=True)
    outputs = network.decode(change.memory, *change.extras, packed)
    outputs = outputs[0].log_softmax(-1), outputs[1]
    return [output.unflatten(0, (-1, len(tokens))).transpose(0, 1) for output in outputs]


def writer_of(network, change):
    step = partial(call, Step(network), torch.device("cpu"))
    return DecoderState(step, [tensor.detach().numpy() for tensor in network.decoding_state(change)])


def searched(search, network, change, *sizes):
    return tuple(map(torch.from_numpy, search(writer_of(network, change), *sizes)))


def outputs_for(vectors):
    network = R3Net(ModelSettings(**SIZES), DataShape(24, 4, 5, 30, 50)).eval()
    network.load_state_dict({k.removeprefix("weights."): v for k, v in vectors.items() if k.startswith("weights.")})
    cells = torch.cat([vectors["input.before"], vectors["input.after"]]).flatten(2).mT
    change = network.encode_images(ImagePairs(cells, torch.arange(3), torch.arange(3, 6)))
    log_probs, beta = teacher_forced(network, change, vectors["input.tokens"])
    return {
        **dict(zip(["l_before", "l_diff", "l_after"], change.memory.unbind(1), strict=True)),
        **dict(zip(["attention_before", "attention_after"], change.attention.view(3, 2, 4, 5).unbind(1), strict=True)),
        "skeleton_probs": change.skeleton.sigmoid(),
        "skeleton_feature": change.extras[0],
        "log_probs": log_probs,
        "beta": beta,
        "greedy": searched(greedy, network, change, 8)[0],
    }


@pytest.mark.parametrize("maker", ["the authors", "us"])
def test_every_output_matches_the_vectors(maker):
    """Ours hold our own random weights and inputs, and the outputs of code that matched the authors' vectors."""
    vectors = load_file(
        ROOT / "tests/fixtures/vectors.safetensors" if maker == "us" else shared("model_vectors.safetensors")
    )
    expected = {k.removeprefix("output."): v for k, v in vectors.items() if k.startswith("output.")}
    torch.testing.assert_close(outputs_for(vectors), expected, atol=1e-4, rtol=0)


def test_an_unknown_variant_is_an_error():
    with pytest.raises(R3NetError, match="--variant can't be r3net_next"):
        tiny("r3net_next")


@pytest.mark.parametrize(
    ("variant", "parts"),
    [
        ("baseline", set()),
        ("rrm", {"reconstruct"}),
        ("r3net", {"reconstruct", "relation"}),
        ("r3net_ssp", {"reconstruct", "relation", "skeleton"}),
        ("r3net_plus", {"reconstruct", "relation", "skeleton", "compare"}),
        ("r3net_photo", {"mean", "deviation", "compare", "place", "skeleton"}),
    ],
)
def test_each_variant_has_its_parts_and_all_get_a_gradient(variant, parts):
    network, pairs = tiny(variant)
    assert {name.split(".")[0] for name in network.state_dict()} == parts | {"project", "localize", "decode"}
    loss_terms(network.train(), network.encode_images(pairs), targets()).sum().backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()] == []


@pytest.mark.parametrize("halves", [True, False])
def test_loss_terms_are_the_stated_means(halves):
    network, pairs = tiny()
    change, wanted = network.encode_images(pairs), targets(halves)
    log_probs, _ = teacher_forced(network, change, wanted.tokens[:, 0, :-1])
    groups = [[0, 2], [1, 3]] if halves else [[0, 1, 2, 3]]
    caption = sum(
        torch.nn.functional.nll_loss(log_probs[g].mT, wanted.tokens[g, 0, 1:], ignore_index=PAD) for g in groups
    )
    skeleton = torch.nn.functional.binary_cross_entropy(change.skeleton.sigmoid(), wanted.skeleton) * 5
    attention = change.attention[[0, 2]].sum() / 2 / 2
    expected = torch.stack([caption / len(groups), skeleton, attention])
    torch.testing.assert_close(loss_terms(network, change, wanted), expected)
    torch.testing.assert_close(loss_terms(network, change, wanted._replace(lengths=None)), expected)


def test_gradients_and_captions_equal_the_plain_models():
    network, pairs = tiny()
    wanted, plain = targets(), PlainModel(network)
    images = pairs.cells.mT.unflatten(2, (2, 3))
    halves = (
        [rows[half::2] for half in (0, 1)] for rows in (images[pairs.after], wanted.tokens[:, 0], wanted.skeleton)
    )
    losses = [
        plain.loss(images[[0, 3]], *halves),
        loss_terms(network, network.encode_images(pairs), wanted) @ torch.tensor([1, 0.1, 0.0025]),
    ]
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in losses))
    theirs = plain.greedy(images[pairs.before], images[pairs.after], 6)
    assert torch.equal(searched(greedy, network, network.encode_images(pairs), 6)[0], theirs)
    with torch.no_grad():
        assert greedy(decoder_state(network, network.encode_images(pairs)), 6).tokens.tolist() == theirs.tolist()


def test_attention_with_dropout_tends_to_the_fused_kernels():
    torch.manual_seed(0)
    relation, x = RelationEmbedding(ModelSettings(width=16, attention_dropout=1e-9)), torch.randn(3, 6, 16)
    torch.testing.assert_close(relation.train()(x), relation.eval()(x))


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_at_its_rate_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(100_001, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.006)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])


def opinionated(seed):
    """A network whose captions differ in words and length."""
    network, pairs = tiny(words=7, seed=seed)
    with torch.no_grad():
        for weight in network.decode.parameters():
            weight.mul_(5)
        network.decode.out.bias[END] -= 1
    return network, network.encode_images(pairs)


@torch.no_grad()
def test_a_beam_of_one_is_greedy_and_writes_no_special_word():
    lengths = set()
    for seed in range(10):
        network, change = opinionated(seed)
        network.decode.out.bias[:END] += 50
        tokens, beta = searched(greedy, network, change, 6)
        torch.testing.assert_close(searched(beam_search, network, change, 6, 1), (tokens, beta))
        ended = (tokens == END).cumsum(1) - (tokens == END).long() > 0
        assert torch.equal(tokens < END, ended)
        lengths |= set((tokens > END).sum(1).tolist())
    assert len(lengths) > 2


@torch.no_grad()
def test_a_wide_beam_is_exhaustive_search():
    steps, beat_greedy = 4, 0
    captions = [
        [*words, END, *[PAD] * steps][:steps] for n in range(steps + 1) for words in product([4, 5, 6], repeat=n)
    ]
    captions = torch.tensor(captions)
    previous = torch.cat([torch.full_like(captions[:, :1], START), captions[:, :-1]], 1)
    for seed in range(10):
        network, change = opinionated(seed)
        found, beta = searched(beam_search, network, change, steps, 200)
        forced = teacher_forced(network, change, torch.cat([previous[:4, :1], found[:, :-1]], 1))[1]
        torch.testing.assert_close(beta, forced * (found != PAD)[..., None])
        for row in range(4):
            repeated = change.map(itemgetter([row] * len(captions)))
            log_probs = teacher_forced(network, repeated, previous)[0].gather(2, captions[..., None])[..., 0]
            assert torch.equal(found[row], captions[(log_probs * (captions != PAD)).sum(1).argmax()])
        beat_greedy += not torch.equal(found, searched(greedy, network, change, steps)[0])
    assert beat_greedy
