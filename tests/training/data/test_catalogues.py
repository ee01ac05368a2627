"""What a shop's catalogue holds besides features."""

import pytest

from tests.training.data.test_shapes import log, table

IDS = range(10, 30)


def attributes(dataset):
    return {one.name: dataset.items[one.key].to_pylist() for one in dataset.schema.attributes}


def test_links_and_values_of_an_items_own_are_attributes(read):
    columns = {
        "url": [f"/p/{n}" for n in IDS],
        "image_url": [f"https://cdn.example/w_9,h_9|{n // 4}/{'A' * 1900}" for n in IDS],
        "barcode": [f"x{n}" for n in IDS],
    }
    items = table("\t", item_id=IDS, brand=["a", "b"] * 10, **columns)
    dataset = read(log(), items=items)
    assert attributes(dataset) == columns
    assert [feature.name for feature in dataset.schema.features] == ["brand"]
    assert read(log(), items=items, schema=dataset.schema).items == dataset.items


@pytest.mark.parametrize(
    ("name", "columns"), [("group_id", {}), ("Item Group ID", {}), ("style", {"group_id": "style"})]
)
def test_a_variants_product_is_the_attribute_group_id(read, name, columns):
    groups = [f"00{n // 4}" if n > 11 else None for n in IDS]
    items = table(item_id=IDS, **{name: [group or "" for group in groups]})
    dataset = read(log(), items=items, columns=columns)
    assert (attributes(dataset), dataset.schema.features) == ({"group_id": groups}, ())
    assert read(log(), items=items, columns=columns, schema=dataset.schema).items == dataset.items


def test_a_few_large_groups_are_categories(read):
    dataset = read(log(), items=table(item_id=range(100), group_id=["toys", "food"] * 50))
    assert ([feature.name for feature in dataset.schema.features], attributes(dataset)) == (["group_id"], {})
