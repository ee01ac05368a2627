import json

import pytest
from msgspec.structs import replace

from reelrank import scenarios
from reelrank.errors import ConfigError, InputError, RegistryError
from reelrank.features.schema import Feature
from reelrank.registry import Registry
from tests.harness import publish_variant


@pytest.fixture
def registry(home):
    return Registry.at(home)


@pytest.fixture
def schema(registry):
    return registry.manifest(registry.active()).schema


def save(registry, schema, name, **fields):
    scenarios.save(registry, name, scenarios.of(json.dumps(fields).encode(), schema))


def test_a_version_that_cannot_serve_a_scenario_is_not_promoted(registry, schema):
    features = (Feature("brand", "item", "categorical"), Feature("genres", "item", "numeric"))
    earlier = replace(schema, features=features, attributes=(Feature("margin", "item", "numeric"),))
    save(registry, earlier, "cart", max_per={"Brand": 2}, filter={"margin": 1, "set_by_a_patch": True})
    save(registry, earlier, "home", boost=[{"filter": {"genres": {"min": 1}}, "by": 2}])
    save(registry, earlier, "mail", fields=["title", "margin"], for_each="brand")
    active, candidate = registry.active(), publish_variant(registry)
    problems = (
        r"cart needs margin.*cart needs Brand.*home .* suit genres.*mail needs brand.*mail needs margin"
    )
    for share in (10, 100):
        with pytest.raises(ConfigError, match=problems):
            registry.promote(candidate, share)
    assert registry.state().serving == [active]
    save(registry, earlier, "cart", filter={"set_by_a_patch": True, "item_id": "1"})
    for name in ("home", "mail"):
        scenarios.save(registry, name, None)
    assert registry.promote(candidate).active == candidate


def test_there_is_a_limit_on_their_number(registry, schema, monkeypatch):
    monkeypatch.setattr(scenarios, "MAX_SCENARIOS", 2)
    for name in "aba":
        save(registry, schema, name)
    with pytest.raises(InputError, match="at most 2"):
        save(registry, schema, "c")


@pytest.mark.parametrize(("content", "problem"), [(b"{", "corrupt"), (b'{"format_version": 2}', "Upgrade")])
def test_a_file_that_cannot_be_read_is_not_overwritten(registry, schema, content, problem):
    registry.write(scenarios.FILE, content)
    with pytest.raises(RegistryError, match=problem):
        save(registry, schema, "home")
    assert registry.read(scenarios.FILE) == content
