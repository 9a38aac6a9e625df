import pytest
import torch
from hypothesis import given, strategies as st

from kdbench.training.batches import Stream
from kdbench.training.loop import Diverged, Trainer
from kdbench.training.recipe import Recipe
from support import PAPER_METHODS, Toy, taught_by, trainer_for, training_for

TRAIN, VALIDATION = Toy(41), Toy(15, seed=1)


class Killed(Exception):
    pass


def same_weights(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_learns(method, device, tmp_path):
    train, validation = Toy(64, device=device), Toy(20, seed=1, device=device)
    progress = trainer_for(method, train, validation, tmp_path, epochs=15).run(tmp_path / "c.pt")
    guessing = (validation.targets - train.targets.mean()).abs().mean()
    assert progress.history[progress.best_epoch - 1]["validation_mae"] < guessing / 2


@pytest.mark.parametrize("method", ["regression", "ps-kd", "gated-kd"])
def test_resumes_exactly(method, tmp_path):
    def trainer():
        return trainer_for(method, TRAIN, VALIDATION, tmp_path, epochs=5, checkpoint_seconds=0)

    def kill(progress):
        if len(progress.history) == 3:
            raise Killed

    undisturbed = trainer()
    expected = undisturbed.run(tmp_path / "undisturbed.pt")
    with pytest.raises(Killed):
        trainer().run(tmp_path / "killed.pt", kill)
    resumed, epochs = trainer(), []
    progress = resumed.run(tmp_path / "killed.pt", lambda now: epochs.append(len(now.history)))
    assert epochs == [3, 4, 5]
    assert progress.history == expected.history
    assert same_weights(progress.weights, expected.weights)
    assert same_weights(resumed.network.state_dict(), undisturbed.network.state_dict())


@pytest.mark.parametrize(
    ("select", "curve"), [("metric", "validation_mae"), ("loss", "validation_loss")]
)
def test_keeps_the_best_epoch(select, curve, tmp_path):
    # Learning the training ages makes these worse, so the best epoch is not the last.
    contrary = Toy(15, seed=1)
    contrary.targets = 100 - contrary.targets
    trainer = trainer_for("ldl", TRAIN, contrary, tmp_path, epochs=6, select=select)
    progress = trainer.run(tmp_path / "c.pt")
    values = [epoch[curve] for epoch in progress.history]
    assert progress.best_epoch == values.index(min(values)) + 1 < 6
    shorter = trainer_for("ldl", TRAIN, contrary, tmp_path, epochs=progress.best_epoch)
    shorter.run(tmp_path / "c.pt")
    assert same_weights(progress.weights, shorter.network.state_dict())


def test_matches_a_plain_loop_with_a_live_teacher(tmp_path):
    teacher = trainer_for("ldl", TRAIN, VALIDATION, tmp_path)
    teacher.run(tmp_path / "c.pt")
    training = training_for("tf-kd", student=True, epochs=2)
    trainer = Trainer(training, TRAIN, VALIDATION, taught_by(teacher, TRAIN, tmp_path, 2))
    progress = trainer.run(tmp_path / "c.pt")

    network, stream = training.network((6,), TRAIN.targets, torch.device("cpu")), training.stream
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3, weight_decay=5e-5)
    kl = torch.nn.KLDivLoss(reduction="batchmean")
    for epoch in (1, 2):
        torch.manual_seed(stream.seed_for("layers", epoch))
        summed = 0
        for indices in stream.batches(TRAIN, epoch, 8):
            inputs = TRAIN.augmented(indices, stream.noise(TRAIN, epoch)[indices])
            with torch.no_grad():
                soft = (teacher.network.eval()(inputs).logits / 10).softmax(1)
            logits = network(inputs).logits
            loss = kl(logits.log_softmax(1), network.coding.label(TRAIN.targets[indices]))
            loss = loss + 0.8 * 100 * kl((logits / 10).log_softmax(1), soft)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            summed += loss.item() * len(indices)
        assert progress.history[epoch - 1]["train_loss"] == pytest.approx(summed / 41, rel=1e-4)


def test_logs_each_term_and_the_gate(tmp_path):
    last = trainer_for("gated-kd", TRAIN, VALIDATION, tmp_path).run(tmp_path / "c.pt").history[-1]
    terms = [last[f"train_loss_{name}"] for name in ("label", "distill", "hint")]
    assert sum(terms) == pytest.approx(last["train_loss"])
    assert 0 < last["train_gate"] < 1


def test_divergence_is_an_error(tmp_path):
    with pytest.raises(Diverged, match="epoch 1"):
        trainer_for("ldl", TRAIN, VALIDATION, tmp_path, learning_rate=1e30).run(tmp_path / "c.pt")


def test_methods_on_one_stream_start_alike_and_students_do_not():
    def start(method, student=False):
        network = training_for(method, student=student).network(
            (6,), TRAIN.targets, torch.device("cpu")
        )
        return network.backbone.state_dict()

    assert same_weights(start("regression"), start("ldl"))
    assert same_weights(start("tf-kd", True), start("gated-kd", True))
    assert not same_weights(start("ldl"), start("tf-kd", True))


def test_the_papers_learning_rate():
    assert [Recipe().rate_at(done) for done in (0, 10, 20, 299)] == pytest.approx(
        [1e-6, 5.05e-5, 1e-4, 1e-4]
    )
    cosine = Recipe(epochs=40, decay="cosine")
    assert [cosine.rate_at(done) for done in (20, 30, 40)] == pytest.approx([1e-4, 5e-5, 0])


@given(st.integers(2, 200), st.integers(2, 40))
def test_an_epoch_holds_each_sample_once_and_no_batch_of_one(count, size):
    batches = Stream("0", 0, False).batches(Toy(count), 1, size)
    assert sorted(torch.cat(batches).tolist()) == list(range(count))
    assert all(2 <= len(batch) <= max(size, 3) for batch in batches)
