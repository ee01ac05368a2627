"""Seeded, movie-like CSV files that fit in a few seconds.

Each user has one favourite genre, watches it most, and rates it higher. Movie "n" has the main genre
GENRES[(n - 1) % 4], and user "n" the favourite GENRES[(n - 1) % 4]. Ratings are a little higher on "tv".
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

GENRES = ("Horror", "Comedy", "Drama", "Sci-Fi")
EXTRA_GENRES = ("Classic", "Musical")
DEVICES = ("phone", "tv", "laptop")
OCCUPATIONS = ("artist", "doctor", "student")
START = 1_600_000_000
DAY = 86_400
_ADJECTIVES = ("Silent", "Last", "Crimson", "Hidden", "Endless", "Broken", "Golden", "Distant")
_NOUNS = ("Night", "Wedding", "River", "Planet", "House", "Summer", "Letter", "Machine", "Garden")


@dataclass(frozen=True)
class MovieFiles:
    ratings: Path
    items: Path
    users: Path
    # Each user's latest rows, which are not in `ratings`.
    test: Path

    @property
    def fit_arguments(self):
        return ["fit", str(self.ratings), "--items", str(self.items), "--users", str(self.users)]


def genre_of(number):
    """A movie's main genre, or a user's favourite."""
    return GENRES[(int(number) - 1) % len(GENRES)]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_movies(folder, *, users=120, items=160, per_user=24, feedback="rating", timed=True, seed=0):
    """`feedback` is "rating", "click" or "positive". One row in six goes to the test file."""
    rng = np.random.default_rng(seed)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    movies = [_movie(number, rng) for number in range(1, items + 1)]
    people = [_person(number, rng) for number in range(1, users + 1)]
    quality, fame = rng.normal(0, 0.6, items), rng.lognormal(0, 0.6, items)
    genres = np.array([genre_of(number) for number in range(1, items + 1)])
    train, test = [], []
    for user in range(1, users + 1):
        fits = genres == genre_of(user)
        appeal = fame * np.where(fits, 8, 1)
        watched = rng.choice(items, min(per_user, items), replace=False, p=appeal / appeal.sum())
        times = START + np.sort(rng.integers(300 * DAY, size=len(watched)))
        generosity = rng.normal(0, 0.3)
        for place, item in enumerate(rng.permutation(watched)):
            device = DEVICES[rng.integers(len(DEVICES))]
            mood = 2.5 + 1.4 * fits[item] + quality[item] + generosity + 0.4 * (device == "tv")
            rating = int(np.clip(round(rng.normal(mood, 0.5)), 1, 5))
            row = {"user_id": user, "item_id": item + 1, "device": device}
            row |= {"rating": {"rating": rating}, "click": {"clicked": int(rating >= 4)}}.get(feedback, {})
            row |= {"timestamp": times[place]} if timed else {}
            if feedback != "positive" or rating >= 4:
                (train if place < len(watched) * 5 // 6 else test).append(row)
    return MovieFiles(
        write_csv(folder / "ratings.csv", train),
        write_csv(folder / "items.csv", movies),
        write_csv(folder / "users.csv", people),
        write_csv(folder / "test.csv", test),
    )


def _movie(number, rng):
    year = int(rng.integers(1950, 2021))
    title = f"The {_ADJECTIVES[number % len(_ADJECTIVES)]} {_NOUNS[number % len(_NOUNS)]} {number} ({year})"
    genres = [genre_of(number), *(extra for extra in EXTRA_GENRES if rng.random() < 0.2)]
    return {"item_id": number, "title": title, "year": year, "genres": "|".join(genres)}


def _person(number, rng):
    occupation = OCCUPATIONS[rng.integers(len(OCCUPATIONS))]
    return {"user_id": number, "age": int(rng.integers(16, 70)), "occupation": occupation}
