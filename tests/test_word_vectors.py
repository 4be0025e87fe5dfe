"""Pretrained word vectors: reading them, learning through them, and doing without them."""

import gzip
import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner

import qexec
from qexec.cli.using import predict
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, QexecWarning
from qexec.text.vector_files import read_vectors
from qexec.text.vector_sources import locate

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
NEW = {
    "food": (["boils", "fries"], ["rice", "curry", "salad"]),
    "it": (["installs", "encrypts"], ["server", "database", "program"]),
}
UNSEEN = {
    " ".join(words): topic for topic, own in NEW.items() for words in product(["teacher"], *own)
}
READERS = ["sequence", "tree", "pregroup"]


@pytest.fixture
def vectors(tmp_path):
    """The words of one topic lie near one another."""
    train, generator = qexec.dataset("food-it").train, np.random.default_rng(0)
    topics = {}
    for sentence, topic in [*zip(train.inputs, train.labels, strict=True), *UNSEEN.items()]:
        for word in sentence.split():
            topics.setdefault(word, set()).add(topic)
    lines = []
    for word, own in topics.items():
        numbers = generator.normal(0, 0.3, 12) + ("food" in own) - ("it" in own)
        lines.append(" ".join([word, *map(str, numbers)]))
    (file := tmp_path / "vectors.txt").write_text("\n".join(lines))
    return file


@pytest.mark.parametrize("reader", READERS)
def test_unseen_words_mean_something(reader, vectors):
    model = qexec.train("food-it", reader=reader, embeddings=vectors, steps=100).model
    assert model.predict([*UNSEEN]).tolist() == [*UNSEEN.values()]
    with pytest.warns(QexecWarning, match="no vector .*'zzz'"):
        model.predict(["teacher boils zzz"])


@pytest.mark.parametrize("reader", ["sequence", "pregroup"])
def test_a_real_model_knows_unseen_words(reader):
    hub = pytest.importorskip("huggingface_hub")
    if not isinstance(hub.try_to_load_from_cache(MODEL, "model.safetensors"), str):
        pytest.skip(f"{MODEL} is not downloaded")
    model = qexec.train("food-it", reader=reader, embeddings=MODEL, steps=100).model
    assert model.evaluate([*UNSEEN], [*UNSEEN.values()]).accuracy > 0.9


@pytest.mark.parametrize("reader", ["sequence", "pregroup"])
def test_only_new_words_need_the_vectors(reader, vectors, tmp_path):
    options = {"reader": reader, "embeddings": vectors, "test": ([*UNSEEN], [*UNSEEN.values()])}
    short = qexec.train("food-it", steps=3, out=tmp_path / "run", **options)
    whole, known = qexec.train("food-it", steps=6, **options), ["student stirs soup"]
    text = vectors.read_text()
    vectors.unlink()
    model = qexec.load(tmp_path / "run")
    assert model.predict_proba(known) == pytest.approx(short.model.predict_proba(known))
    resumed = qexec.resume(tmp_path / "run", steps=6)
    assert resumed.model.weights == pytest.approx(whole.model.weights)
    assert resumed.summary["test_auc"] == whole.summary["test_auc"]
    with pytest.raises(InputError, match=r"new words 'rice' need vectors.*back at .*vectors\.txt"):
        model.predict(["student stirs rice"])
    vectors.write_text(text.replace(" -", " ").replace(" 0", " -1"))
    with pytest.raises(InputError, match="no longer holds the vectors"):
        model.predict(["student stirs rice"])


@pytest.mark.parametrize("reader", ["sequence", "pregroup"])
def test_the_vectors_may_move(reader, vectors, tmp_path):
    run, new = tmp_path / "run", ["teacher boils rice"]
    model = qexec.train("food-it", reader=reader, embeddings=vectors, steps=3, out=run).model
    expected, moved = model.predict_proba(new), vectors.rename(tmp_path / "moved.txt")
    assert qexec.load(run, embeddings=moved).predict_proba(new) == pytest.approx(expected)
    (data := tmp_path / "new.txt").write_text(new[0])
    printed = CliRunner().invoke(predict, [str(run), str(data), f"--embeddings={moved}", "--json"])
    assert json.loads(printed.stdout)["probabilities"] == pytest.approx(expected)
    qexec.train("food-it", init=run, embeddings=moved, steps=1, out=tmp_path / "tuned")
    assert qexec.load(tmp_path / "tuned").model.vectors.source.name == str(moved.resolve())
    vectors.write_text(moved.read_text().replace(" -", " ").replace(" 0", " -1"))
    with pytest.raises(InputError, match="does not hold the vectors"):
        qexec.load(run, embeddings=vectors)
    with pytest.raises(InputError, match="trained without embeddings="):
        qexec.train("food-it", init=qexec.train("food-it", steps=1), embeddings=moved)


@pytest.mark.parametrize("reader", ["sequence", "pregroup"])
def test_the_chain_rule_matches_differences(reader, vectors):
    trained = qexec.train("food-it", reader=reader, embeddings=vectors, steps=0).model
    model, generator = trained.model, np.random.default_rng(0)
    rows = model.encode(Dataset(["student stirs rice", "busy teacher deploys code"])).rows
    weights, step = generator.normal(0, [[0.3], [1e-3]], (2, len(trained.weights)))
    slopes = generator.normal(size=model.angles(weights, rows).shape)
    rise = model.angles(weights + step, rows) - model.angles(weights - step, rows)
    expected = (rise * slopes).sum() / 2
    assert model.pull_back(weights, rows, slopes) @ step == pytest.approx(expected, rel=1e-3)


def test_lambeq_gets_the_whole_angles(vectors):
    model = qexec.train("food-it", embeddings=vectors, steps=20).model
    train = qexec.dataset("food-it").train
    tags = dict(train.lexicon)
    tagged = [" ".join(f"{w}_{tags[w]}" for w in row.split()) for row in train.inputs]
    back = qexec.from_lambeq(qexec.to_lambeq(model), tagged, classes=model.classes)
    assert back.predict_proba(tagged) == pytest.approx(model.predict_proba(tagged), abs=1e-4)


def test_opening_a_model_downloads_nothing(vectors, tmp_path):
    """The guard of `conftest.py` fails any test that tries."""
    pytest.importorskip("transformers")
    trained = qexec.train("food-it", reader="sequence", embeddings=vectors, steps=1).model
    source = trained.model.vectors.source._replace(kind="hub", name="nobody/nothing")
    moved = replace(trained.model, vectors=replace(trained.model.vectors, source=source))
    replace(trained, model=moved).save(tmp_path / "model.json")
    with pytest.raises(InputError, match="run: `hf download nobody/nothing`"):
        qexec.load(tmp_path / "model.json").predict(["rice"])


def test_a_models_own_code_is_never_run(tmp_path):
    pytest.importorskip("transformers")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError, match="Cannot load the model"):
        qexec.train("food-it", embeddings=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "given", ["glove", "vectors/glove.txt", "data/glove.6B.50d", "./a/b", "a/b/c", "here/glove", ""]
)
def test_a_mistyped_path_is_no_download(given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    with pytest.raises(InputError, match="there is no file or folder"):
        locate(given)


@pytest.mark.parametrize(
    "content",
    [
        b"cat 1 2\ndog 3 4e0",
        b"3 2\nCat 9 9 \ncat 1 2 \n\nDOG 3 4 \n",
        b"\xef\xbb\xbfcat\t1\t2\r\n\xff 0 0\r\ndog house 7 7\r\ndog\t3\t4\r\ndog\t5\t5\r\n",
        gzip.compress(b"dog 3 4\ncat 1 2\n", mtime=0),
    ],
)
def test_vector_files_are_read(content, tmp_path):
    (file := tmp_path / ("v.gz" if content[0] == 0x1F else "v.txt")).write_bytes(content)
    assert read_vectors(file, ["dog", "emu", "cat"]).tolist() == [[3, 4], [0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no vectors"),
        (b"cat\ndog\n", "line 1: 0 numbers"),
        (b"cat 1 2\ndog 3\n", "line 2: expected a word and 2 numbers"),
        (b"cat 1 2\ndog 3 nan\n", "line 2: expected"),
        (b"2 2\ncat \x00\x00\x80?\x00\x00\x00@", "text file"),
        (b"emu 1 2\n", "fewer than two of the training words"),
    ],
)
def test_bad_vector_files_are_refused(content, message, tmp_path):
    (file := tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        qexec.train(["cat", "dog"], [0, 1], embeddings=file)
