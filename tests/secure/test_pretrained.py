"""Whole models on real photographs, against torch. `make test-models` runs these."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from roles import in_session
from support import peer

from interpkit import secure
from interpkit.secure import nn
from interpkit.secure.net import memory_networks

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore::Warning:(?!interpkit)")]

# Of the logits, or else as a part of the outputs' range.
TOLERANCES = {"resnet18": 3e-3, "resnet50": 3e-3, "vit": 3e-2, "unet": None, "mobilenet": None}
# The most bytes and rounds.
BUDGETS = {"resnet18": (250e6, 150), "resnet50": (950e6, 350)}


@pytest.mark.parametrize("weights", ["secret", "public"])
@pytest.mark.parametrize("name", TOLERANCES)
def test_against_torch(name, weights):
    torch, pretrained = peer("torch"), peer("pretrained")
    model, photos = nn.load_onnx(pretrained.onnx_path(name)), pretrained.inputs(name)
    expected = pretrained.model(name)(torch.from_numpy(photos)).numpy()
    halves = [secure.split(photo[None]) for photo in photos]
    own = {"w": model.weights} if weights == "secret" else {}

    def job(x, w=None):
        return model(x, weights=w or secure.public(model.weights))

    graph = secure.trace(job, {"x": halves[0][0]}, {"x": halves[0][1]} | own, reveal_to="a")
    outs, _ = in_session(
        memory_networks(),
        lambda session: [session.run(graph, {"x": a}) for a, _ in halves],
        lambda session: [session.run(graph, {"x": b} | own) for _, b in halves],
    )
    found = np.concatenate([out.value for out in outs])
    print(f"{name}, {weights} weights: error {abs(found - expected).max():.1e}; {outs[-1].cost}")
    assert len(found) >= 10
    assert abs(found - expected).max() <= (TOLERANCES[name] or 1e-3 * np.ptp(expected))
    if TOLERANCES[name]:
        assert (found.argmax(1) == expected.argmax(1)).all()
    assert [bool(out.cost.setup_bytes) for out in outs[:2]] == [weights == "secret", False]
    if name in BUDGETS and weights == "secret":
        cost = outs[0].cost
        assert cost.online_bytes + cost.dealer_bytes <= BUDGETS[name][0]
        assert cost.rounds <= BUDGETS[name][1]


def test_the_resnet18_example():
    script = Path(__file__).parents[2] / "examples" / "classify.py"
    lines = subprocess.check_output([sys.executable, script], text=True, timeout=300).splitlines()
    assert "cat" in lines[-3]
    assert float(lines[-5].split()[4]) < 3e-3
    assert any(line.startswith("layer4.1") for line in lines)
