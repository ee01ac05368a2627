"""The scoring use cases, each as the two steps that lie on either side of the vocabulary lookup."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from reelrank.engine.engine import Engine, Instance
from reelrank.engine.explain import Explanation, explain
from reelrank.engine.query import QueryContext
from reelrank.engine.ranking import RankOptions, rank_all
from reelrank.errors import InputError
from reelrank.features.encoder import Vocabulary, tokens
from reelrank.serving.asking import ItemRequest, UserRequest, context_of, instance_of
from reelrank.serving.users import Found

T = TypeVar("T")

# What was asked, and a ranking's options or an instance's place in its batch.
Job = tuple[UserRequest, Any]


class Task(NamedTuple, Generic[T]):
    # Gives the inputs, and the tokens that they need.
    prepare: Callable[[Engine, Iterable[Any], Found], tuple[Any, set[str]]]
    score: Callable[[Engine, Any, Vocabulary], Sequence[T]]


def _instances(
    engine: Engine, jobs: Iterable[tuple[ItemRequest, int | None]], found: Found
) -> tuple[list[Instance], set[str]]:
    instances = []
    for ask, place in jobs:
        try:
            instances.append(instance_of(engine, ask, found))
        except InputError as error:
            raise (error if place is None else error.inside(f"instances.{place}")) from None
    return instances, engine.tokens(instances)


def _situations(
    engine: Engine, jobs: Iterable[tuple[UserRequest, RankOptions]], found: Found
) -> tuple[list[tuple[QueryContext, RankOptions]], set[str]]:
    inputs = [(context_of(engine, ask, found), options) for ask, options in jobs]
    return inputs, {token for known, _ in inputs for token in tokens(engine.layout.query, known.values)}


def _explanations(engine: Engine, instances: Sequence[Instance], vocabulary: Vocabulary) -> list[Explanation]:
    return [explain(engine, instance, vocabulary) for instance in instances]


PREDICT = Task(_instances, Engine.predict)
RANK = Task(_situations, rank_all)
EXPLAIN = Task(_instances, _explanations)
