"""Small catalogues that are searched without a fit."""

import numpy as np

from reelrank.features.schema import Feature
from reelrank.search.build import write_search
from reelrank.search.documents import Item, fields_of, sentence
from reelrank.search.item_search import ItemSearch
from reelrank.search.meanings import write_meanings

MODEL = "Xenova/all-MiniLM-L6-v2"
FEATURES = [
    Feature("description", "item", "text"),
    Feature("tags", "item", "list"),
    Feature("system", "item", "categorical"),
    Feature("price", "item", "numeric"),
]
STORIES = {
    "Cold Orbit": "A short murder mystery set aboard a space station.",
    "Kremlin": "A mystery detective game in space!",
    "Anchorhead": "Cosmic horror in a rainy fishing town, where a cult waits for an ancient god.",
    "Innsmouth": "An ancient cult brings horror to a town by the sea.",
    "Whiskers": "You are a kitten, and the mouse has stolen your milk.",
    "Supper": "Boil the pasta and season the sauce before the guests arrive.",
    "Letters": "Change things by removing letters from their names: a puzzle of wordplay.",
    "Plunder": "Sail with a pirate crew in search of buried treasure.",
    "Ledger": "Balance the accounts of a small bank before the auditors come.",
    "Derby": "Train a horse and win the great race.",
}


def stories():
    return [
        Item(title, {"description": text, "system": ("inform", "twine")[at % 2], "price": at})
        for at, (title, text) in enumerate(STORIES.items())
    ]


def titled(*titles):
    return [Item(title, {}) for title in titles]


class Catalogue:
    def __init__(self, folder, items, features=FEATURES, model=None, earlier=None, written=True):
        self.items, self.folder, self.progress = list(items), folder, []
        folder.mkdir(exist_ok=True)
        fields = fields_of(features)
        if model:
            texts = [sentence(fields, item) for item in items]
            write_meanings(folder, model, texts, earlier, lambda *step: self.progress.append(step))
        if written:
            write_search(folder, fields, items)
        self.search = ItemSearch(folder, features, len(items), self.items.__getitem__)

    def put(self, item, position=None):
        position = len(self.items) if position is None else position
        self.search.put(position, item, self.items[position] if position < len(self.items) else None)
        self.items[position : position + 1] = [item]
        return position

    def everything(self):
        return np.ones(len(self.items), bool)

    def titles(self, positions):
        return [self.items[at].title for at in positions]

    def find(self, query, count=10, allowed=None):
        allowed = self.everything() if allowed is None else allowed
        return self.titles(self.search.matches(query).best(count, allowed)[0])

    def like(self, position, count=3):
        allowed = self.everything()
        allowed[position] = False
        return self.titles(self.search.likeness(np.array([position])).nearest(count, allowed)[0])
