"""With the real encoder, from the Hugging Face hub."""

import shutil
import threading

import onnx
import pytest

from reelrank.errors import ConfigError
from reelrank.search import encoder
from reelrank.search.documents import Item
from reelrank.search.hub import fetch
from tests.harness import wait_until
from tests.service.search.catalogues import MODEL, STORIES, Catalogue, stories


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return Catalogue(tmp_path_factory.mktemp("meanings"), stories(), model=MODEL)


@pytest.fixture
def model_folder(fitted, tmp_path):
    (folder := tmp_path / "model").mkdir()
    shutil.copy(fitted.folder / encoder.MODEL, folder / "model.onnx")
    shutil.copy(fitted.folder / encoder.TOKENIZER, folder / "tokenizer.json")
    return folder


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("cats", "Whiskers"),
        ("cooking dinner", "Supper"),
        ("accounting and finance", "Ledger"),
        ("anchorhed", "Anchorhead"),
    ],
)
def test_an_item_is_found_by_what_it_means(fitted, query, first):
    assert fitted.find(query)[:1] == [first]


@pytest.mark.parametrize("query", ["xqzzy blorf", "asdfghjk", "***", "", "ᚠᚢᚦᚨᚱ", "volcanic geology"])
def test_nonsense_and_other_subjects_find_nothing(fitted, query):
    assert fitted.find(query) == []


def test_a_changed_item_is_encoded_by_another_thread(fitted, monkeypatch):
    catalogue, threads = Catalogue(fitted.folder, stories(), written=False), []
    encode = catalogue.search.meanings.encoder.item
    monkeypatch.setattr(
        catalogue.search.meanings.encoder,
        "item",
        lambda text: threads.append(threading.current_thread()) or encode(text),
    )
    catalogue.put(Item("Derby", {"description": STORIES["Derby"], "system": "tads", "price": 1}), 9)
    catalogue.put(Item("Whiskers", {"description": "A puppy barks at the postman."}), 4)
    wait_until(lambda: catalogue.find("dogs") == ["Whiskers"])
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


def test_an_item_added_a_moment_ago_has_its_likes_by_meaning(fitted):
    catalogue = Catalogue(fitted.folder, stories(), written=False)
    added = catalogue.put(Item("Chef", {"description": "Cook an Italian dinner."}))
    assert catalogue.like(added)[0] == "Supper"


def test_a_retrain_takes_the_earlier_encoder_and_encodes_only_changed_texts(model_folder, tmp_path):
    first = Catalogue(tmp_path / "first", stories(), model=str(model_folder))
    assert first.progress[-1] == (len(STORIES), len(STORIES))
    shutil.rmtree(model_folder)
    items = [Item("Rex", {"description": "A puppy barks at the postman."}), *reversed(stories())]
    second = Catalogue(tmp_path / "second", items, model=str(model_folder), earlier=first.folder)
    assert second.progress[-1] == (1, 1)
    assert (second.find("dogs")[0], second.find("cats")[0]) == ("Rex", "Whiskers")


def test_a_folder_gives_its_pooling_and_prompts(model_folder, tmp_path):
    (model_folder / "1_Pooling").mkdir()
    (model_folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (model_folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "query: "}}')
    found = fetch(str(model_folder), tmp_path)
    assert found.settings.pooling == "first"
    assert found.query("coat") == pytest.approx(found.item("query: coat"))


def _classifier(path):
    ids, logits = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [1, None])
        for name in ("input_ids", "logits")
    )
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Identity", ["input_ids"], ["logits"])], "model", [ids], [logits]
    )
    onnx.save(
        onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 18)]), path
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda folder: (folder / "model.onnx").unlink(), "has no onnx/model.onnx"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (
            lambda folder: (folder / "model.onnx").write_text("a pointer to a large file"),
            "is no sentence encoder",
        ),
        (lambda folder: _classifier(folder / "model.onnx"), "is no sentence encoder: it gives logits"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(model_folder, tmp_path, damage, message):
    damage(model_folder)
    with pytest.raises(ConfigError, match=message):
        fetch(str(model_folder), tmp_path)


def test_a_name_that_the_hub_cannot_have_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="cannot fetch the text model not/a/name"):
        fetch("not/a/name", tmp_path)
