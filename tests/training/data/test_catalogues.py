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


def test_variants_inherit_what_only_the_products_first_row_says(read):
    rows = (f"p{n // 2},{f'T{n},Acme' if n % 2 == 0 else ','},{n},{'SM'[n % 2]}\n" for n in IDS)
    dataset = read(log(), items="Handle,Title,Vendor,Variant SKU,Size\n" + "".join(rows) + "p5,,,,\n")
    assert list(dataset.items.to_pylist()[1].values()) == ["11", "T10", "Acme", "M", "p5"]


@pytest.mark.parametrize("names", ["property,value", "meta_key,meta_value", "attribute,content"])
def test_a_row_for_each_property_is_pivoted(read, names):
    rows = (f"9,{n},price,{n}.5\n5,{n},price,0.5\n5,{n},colour,c{n % 2}\n5,{n},name,T{n}\n" for n in IDS)
    items = f"timestamp,item_id,{names}\n" + "".join(f"160000000{row}\n" for row in "".join(rows).split())
    dataset = read(log(), items=items)
    first = {"item_id": "10", "title": "T10", "item.colour": "c0", "item.price": 10.5}
    assert dataset.items.to_pylist()[0] == first
    assert read(log(), items=items, schema=dataset.schema).items == dataset.items


def test_one_option_for_each_variant_is_not_pivoted(read):
    items = table(item_id=[*IDS, *IDS], option_name=["Size"] * 40, option_value=["S"] * 20 + ["M"] * 20)
    assert len(read(log(), items=items).schema.features) == 2


def test_labels_that_differ_in_case_are_one(read):
    columns = {"country": ["Norway", "NORWAY", "Norway", "Peru"], "tags": ["a|A", "A", "A|b", "b"]}
    dataset = read(log(), items=table(item_id=range(10, 14), shop_id=["aB", "Ab"] * 2, **columns))
    assert dataset.items["item.country"].to_pylist()[:4] == ["Norway"] * 3 + ["Peru"]
    assert dataset.items["item.tags"].to_pylist()[:2] == [["A"], ["A"]]
    assert dataset.items["item.shop_id"].to_pylist()[:2] == ["aB", "Ab"]
    assert dataset.schema.parse("item", {"country": "norway"}) == {"country": "Norway"}


def test_a_row_for_each_tag_makes_a_list(read):
    items = "item_id,tag\n10,b\n11,b\n10,a\n"
    dataset = read(log(), items=items)
    assert dataset.items["item.tag"].to_pylist()[:2] == [["a", "b"], ["b"]]
    assert read(log(), items=items, schema=dataset.schema).items == dataset.items


def test_a_column_that_both_files_have_is_not_the_id_for_that(read):
    orders = table(**{"Email": IDS, "Lineitem sku": [f"s{n}" for n in IDS], "Vendor": "ab" * 10})
    items = table(**{"Title": IDS, "Vendor": "ab" * 10, "Variant SKU": [f"s{n}" for n in IDS]})
    assert read(orders, items=items).items.to_pylist()[0] == {
        "item_id": "s10",
        "title": "10",
        "item.Vendor": "a",
    }
