import io
from datetime import date, datetime, time

import pytest
import xlsxwriter

from reelrank.errors import DataError
from reelrank_training.data.load import load
from reelrank_training.data.sources import Sources

MOMENT = 1615716300.0
ORDERS = [
    ["Orders of March"],
    [],
    ["Customer ID", "SKU", "Date", "Rating"],
    ["007", 123456789012345, datetime(2021, 3, 14, 10, 5), 4.5],
    [7, "b", datetime(2021, 3, 4), 1],
]
PRODUCTS = [["SKU", "Name", "Price", "Released"], ["b", "Bee", 1.25, date(2010, 2, 1)], ["c", "Sea", 3]]


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def test_dates_keep_their_meaning_and_ids_their_text(read):
    dataset = read(workbook(Notes=[["Made in March"], ["by", "Sales"]], Orders=ORDERS, Empty=[]), "shop.xlsx")
    assert dataset.interactions.select(["user_id", "item_id", "timestamp", "rating"]).to_pydict() == {
        "user_id": ["007", "7"],
        "item_id": ["123456789012345", "b"],
        "timestamp": [MOMENT, 1614816000.0],
        "rating": [4.5, 1],
    }


def test_several_sheets_of_data_ask_which(write):
    path = write("shop.xlsx", workbook(Orders=ORDERS, Products=PRODUCTS))
    for location in (path, f"{path}#Sales"):
        with pytest.raises(DataError, match=r"sheets are 'Orders', 'Products'; .* 'shop.xlsx#Orders'"):
            load(Sources(location))
    bee = load(Sources(f"{path}#Orders", f"{path}#Products")).items.to_pylist()[1]
    assert bee == {"item_id": "b", "title": "Bee", "item.Price": 1.25, "item.Released": "2010-02-01"}


def test_a_day_and_a_clock_time_in_two_cells(read):
    rows = [["user_id", "item_id", "date", "time"], [1, 2, date(2021, 3, 14), time(10, 5)]]
    assert read(workbook(Log=rows), "log.xlsx").interactions["timestamp"].to_pylist() == [MOMENT]


def test_a_row_is_named_as_the_sheet_numbers_it(read):
    with pytest.raises(DataError, match="column 'Rating', row 7: 'good' is not a number"):
        read(workbook(Log=[[], *ORDERS, [8, "b", date(2021, 3, 4), "good"]]), "log.xlsx")


def test_an_id_too_long_for_a_number_cell_is_refused(read):
    with pytest.raises(DataError, match="precision was lost"):
        read(workbook(Log=[["user_id", "item_id"], [1234567890123456789, 1]]), "log.xlsx")
