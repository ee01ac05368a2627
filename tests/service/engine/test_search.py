import pytest

from reelrank.features.changes import ItemState

TITLES = {
    "robot": "WALL·E (2008)",
    "wall": "The Wall (1982)",
    "spider": "Spider-Man 2",
    "apart": "The Amazing Spider Man",
    "list": "Schindler's List",
    "curly": "Ocean\u2019s Eleven",
    "signs": "M*A*S*H",
    "SKU-9": "Misérables, Les",
    "hindi": "शोले",
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("wall-e", ["robot"]),
        ("walle", ["robot"]),
        ("spiderman", ["spider"]),
        ("spider-man", ["spider", "apart"]),
        ("schindler\u2019s", ["list"]),
        ("schindlers list", ["list"]),
        ("ocean's", ["curly"]),
        ("mash", ["signs"]),
        ("*", ["signs"]),
        ("SKU-9", ["SKU-9"]),
        ("les miserables", ["SKU-9"]),
        ("शोले", ["hindi"]),
        ("शिला", []),
    ],
)
def test_titles_are_found_as_people_type_them(engine, query, expected):
    catalogue = engine.catalogue
    catalogue.search("before the change", 1)
    catalogue.apply([ItemState(1, item_id, title) for item_id, title in TITLES.items()])
    assert [catalogue.ids[at] for at in catalogue.search(query, 10)] == expected


def test_an_id_comes_before_the_titles_that_hold_it(engine):
    found = [engine.catalogue.ids[at] for at in engine.catalogue.search("19", 5)]
    assert found[0] == "19"
    assert len(set(found)) == 5
