import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelrank.search import build
from reelrank.search.documents import Item
from tests.service.search.catalogues import Catalogue, stories, titled

ITEMS = [
    *titled("Lord of the Rings, The (2001)", "That Thing You Do! (1996)", "Rocky (1976)", "The Wall (1982)"),
    *titled("Godfather, The (1972)", "Jurassic Park (1993)", "Gosford Park (2001)", "Star Trek (2009)"),
    *titled("Star Wars: A New Hope (1977)", "Rocky II (1979)", "Thing, The (1982)", "Ring, The (2002)"),
    *titled(
        "WALL·E (2008)", "Spider-Man 2", "Superman", "Schindler's List", "Ocean\u2019s Eleven", "M*A*S*H"
    ),
    *titled("Misérables, Les", "Smørrebrød", "Red spotted mug", "Heat wave", "The Heat", "Heat", "?!", "Up"),
    *titled(
        "शोले", "宇宙侦探故事", "宇宙飞船", "となりのトトロ", "แมวน้อยผจญภัย", "기생충의 비밀", "Война и мир"
    ),
    Item("Boots", {"tags": ["Hiking gear", "true"], "description": "<b>Waterproof</b> &amp; warm"}),
    *stories(),
]


@pytest.fixture(scope="module", params=["fitted", "added", "an old bundle"])
def catalogue(request, tmp_path_factory):
    folder, fitted = tmp_path_factory.mktemp("search"), 1 if request.param == "added" else len(ITEMS)
    found = Catalogue(folder, ITEMS[:fitted], written=request.param != "an old bundle")
    shutil.rmtree(folder)
    for item in ITEMS[fitted:]:
        found.put(item)
    return found


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("detective mystery in space", "Kremlin"),
        ("godfater", "Godfather, The (1972)"),
        ("jurasic park", "Jurassic Park (1993)"),
        ("jurrasic", "Jurassic Park (1993)"),
        ("starwars", "Star Wars: A New Hope (1977)"),
        ("star w", "Star Wars: A New Hope (1977)"),
        ("super man", "Superman"),
        ("schind", "Schindler's List"),
        ("mugs", "Red spotted mug"),
        ("rocky 2", "Rocky II (1979)"),
        ("the thing", "Thing, The (1982)"),
        ("the ring", "Ring, The (2002)"),
        ("heat", "Heat"),
        ("the heat", "The Heat"),
        ("up", "Up"),
        ("?!", "?!"),
        ("wall-e", "WALL·E (2008)"),
        ("walle", "WALL·E (2008)"),
        ("spiderman", "Spider-Man 2"),
        ("schindler\u2019s", "Schindler's List"),
        ("oceans", "Ocean\u2019s Eleven"),
        ("mash", "M*A*S*H"),
        ("LES MISERABLES", "Misérables, Les"),
        ("smorrebrod", "Smørrebrød"),
        ("शोले", "शोले"),
        ("侦探", "宇宙侦探故事"),
        ("トトロ", "となりのトトロ"),
        ("ผจญภัย", "แมวน้อยผจญภัย"),
        ("기생충", "기생충의 비밀"),
        ("война", "Война и мир"),
        ("hike", "Boots"),
        ("waterproof", "Boots"),
        ('"jurassic" OR -park*', "Jurassic Park (1993)"),
        ("title:godfather^2", "Godfather, The (1972)"),
    ],
)
def test_items_are_found_as_people_type(catalogue, query, first):
    assert catalogue.find(query)[:1] == [first]


@pytest.mark.parametrize("query", ["xqzzy blorf", "qwerty the", "*", "", " ", "शिला", "amp", "true", "98765"])
def test_nonsense_finds_nothing(catalogue, query):
    assert catalogue.find(query) == []


@given(st.text(max_size=256))
def test_any_text_is_a_query(catalogue, query):
    positions, relevance = catalogue.search.matches(query).best(5, catalogue.everything())
    assert len(set(positions.tolist())) == len(positions) <= 5
    assert (relevance > 0).all()


@settings(max_examples=25)
@given(st.text(min_size=1, max_size=300).filter(str.split))
def test_any_title_is_found_by_itself(tmp_path_factory, title):
    catalogue = Catalogue(tmp_path_factory.mktemp("search"), titled("Other", title))
    assert title in catalogue.find(title)


def test_any_item_can_be_scored_and_says_which_words_it_has(catalogue):
    matches = catalogue.search.matches("the jurasic park")
    positions, best = matches.best(10, catalogue.everything())
    relevance = matches.relevance_of(np.arange(len(ITEMS) + 1))
    assert np.flatnonzero(relevance).tolist() == sorted(positions)
    assert relevance[positions] == pytest.approx(best)
    assert matches.words_in(positions[0]) == ["jurassic", "park"]


def test_a_change_replaces_what_an_item_is_found_by(tmp_path):
    catalogue = Catalogue(tmp_path, titled("Red mug", "Blue mug"))
    for title, gone in [("Green teapot", "red"), ("Yellow saucer", "teapot")]:
        catalogue.put(Item(title, {}), 0)
        assert (catalogue.find(title[:-1]), catalogue.find(gone)) == ([title], [])
    assert catalogue.find("mug") == ["Blue mug"]


@pytest.mark.parametrize("allowed", [slice(990, None), slice(400, None), slice(0, None, 7), slice(0, 0)])
def test_the_best_allowed_items_are_found_however_many_better_ones_are_not(tmp_path, allowed):
    catalogue = Catalogue(tmp_path, titled(*(f"Plain mug no{at}" for at in range(1000))))
    mask = np.zeros(1000, bool)
    mask[allowed] = True
    assert catalogue.find("mug", 8, mask) == catalogue.titles(np.flatnonzero(mask)[:8])


def test_the_language_of_the_texts_gives_the_stems(tmp_path):
    texts = [
        "Die Katzen sind in dem Garten und spielen mit der Maus",
        "Das ist ein Buch über das Meer, für dich",
    ]
    catalogue = Catalogue(tmp_path, [Item(str(at), {"description": text}) for at, text in enumerate(texts)])
    assert catalogue.find("die Bücher ") == ["1"]


def test_files_of_another_format_are_made_again(tmp_path):
    Catalogue(tmp_path, titled("Teapot"))
    (tmp_path / build.SUMMARY).write_text(json.dumps({"format_version": 0, "language": 7}))
    (tmp_path / build.INDEX).write_text("unreadable")
    assert Catalogue(tmp_path, titled("Teapot"), written=False).find("teapots") == ["Teapot"]


def test_other_threads_search_while_items_are_added(tmp_path):
    catalogue = Catalogue(tmp_path, titled("Mug 0"))
    with ThreadPoolExecutor(2) as pool:
        searches = []
        for at in range(1, 30):
            catalogue.put(Item(f"Mug {at}", {}))
            searches.append((at, pool.submit(catalogue.find, "mugs", 50)))
        assert all(len(found.result()) > at for at, found in searches)
