import pytest

from reelrank.errors import DataError

MOMENT = 1615716300.0
MIDNIGHT = 1615680000.0


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1615716300", MOMENT),
        ("1615716300500", MOMENT + 0.5),
        ("1615716300000000", MOMENT),
        ("1615716300000000000", MOMENT),
        ("2021-03-14T10:05:00Z", MOMENT),
        ("2021-03-14 10:05", MOMENT),
        ("2021-03-14T12:05:00.25+02:00", MOMENT + 0.25),
        ("2021-03-14 05:05:00 -0500", MOMENT),
        ("2021-03-14 11:05:00 +0100 CET", MOMENT),
        ("2021-03-14 10", MOMENT - 300),
        ("20210314T100500Z", MOMENT),
        ("20210314", MIDNIGHT),
        ("2021/03/14", MIDNIGHT),
        ("14/03/2021 10:05", MOMENT),
        ("3/14/21 10:05 AM", MOMENT),
        ("14.03.2021 10:05:00", MOMENT),
        ("14 Mar 2021", MIDNIGHT),
        ("2021.03.14 10:05", MOMENT),
        ("Sun Mar 14 03:05:00 -0700 2021", MOMENT),
        ("Sun Mar 14 10:05:00 UTC 2021", MOMENT),
        ("Sun, 14 Mar 2021 11:05:00 +0100", MOMENT),
        ("2021-03-14 11:05:00 CET", MOMENT),
        ("2021-03-14 05:05:00 EST", MOMENT),
        ("2021-03-14 11:05:00 Europe/Berlin", MOMENT),
        ("2021-03-14 11:05:00 +0100 BST", MOMENT),
        ("2021-03-14 10:05:00,5", MOMENT + 0.5),
        ("March 14th, 2021 at 10:05 p.m.", MOMENT + 43200),
        ("14 Mar 2021 12:05 AM", MIDNIGHT + 300),
        ("Sun Mar 14 2021 11:05:00 GMT+0100 (Central European Standard Time)", MOMENT),
        ("14/Mar/2021:11:05:00 +0100", MOMENT),
    ],
)
def test_spellings(read_column, text, seconds):
    assert read_column("timestamp", [text]).interactions["timestamp"].to_pylist() == [seconds]


def test_one_telling_date_settles_the_order(read_column):
    seconds = read_column("date", ["04/03/2021", "14/03/2021"]).interactions["timestamp"]
    assert seconds.to_pylist() == [MIDNIGHT - 10 * 86400, MIDNIGHT]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/01/2021", "04/03/2021"], "row 3: '04/03/2021' is ambiguous.*date_format"),
        (["44269.5"], "row 2: '44269.5' is ambiguous.*timestamp_unit"),
        (["202103"], "row 2: '202103' is ambiguous"),
        (["14/03/2021", "03/14/2021"], "row 3: '03/14/2021' is not a time"),
        (["1615716300", "soon"], "row 3: 'soon' is not a time"),
        (["2021-02-30"], "row 2: '2021-02-30' is not a time"),
        (["2021-03-14 25:05"], "row 2: .* is not a time"),
        (["Mar 14 10:05"], "row 2: .* is not a time"),
        (["2021-03-14 12:00:00 BST"], "row 2: .* the time zone BST is ambiguous"),
        (["14/03/2021 12:00 IST"], "row 2: .* the time zone IST is ambiguous"),
        (["0001-01-01"], "row 2: .* before 1900"),
    ],
)
def test_refusals(read_column, values, message):
    with pytest.raises(DataError, match=f"log.csv, column 'timestamp', {message}"):
        read_column("timestamp", values)


@pytest.mark.parametrize(
    ("text", "config", "seconds"),
    [
        ("03/04/2021", {"date_format": "%m/%d/%Y"}, MIDNIGHT - 10 * 86400),
        ("44269.5", {"timestamp_unit": "spreadsheet"}, MIDNIGHT + 43200),
        ("2021-03-14 11:05:00 BST", {"zones": {"BST": 1}}, MOMENT),
        ("14/03/21 15:35 IST", {"zones": {"IST": 5.5}, "date_format": "%d/%m/%y %H:%M %Z"}, MOMENT),
        ("5000", {"timestamp_unit": "ms"}, 5),
    ],
)
def test_the_config_settles_doubt(read_column, text, config, seconds):
    assert read_column("timestamp", [text], **config).interactions["timestamp"].to_pylist() == [seconds]


def test_an_invalid_date_format(read_column):
    with pytest.raises(DataError, match=r"date_format .* is not valid"):
        read_column("timestamp", ["x"], date_format="%Q")


@pytest.mark.parametrize("config", [{"columns": {"timestamp": ""}}, {"context": {"time": "categorical"}}])
def test_a_column_called_time_can_be_a_feature(read_column, config):
    dataset = read_column("time", ["morning", "night"], clicks=True, **config)
    assert not dataset.schema.timed
    assert dataset.interactions.column_names == ["user_id", "item_id", "rating", "clicked", "context.time"]


@pytest.mark.parametrize("years", [3, 300])
def test_a_time_far_ahead_of_the_others_takes_their_latest(read_column, years):
    times = [MOMENT + 60 * row for row in range(30)]
    dataset = read_column("timestamp", [MOMENT + years * 365 * 86400, *times])
    assert dataset.interactions["timestamp"].to_pylist() == [times[-1], *times]
    assert "long after the others (1 such row)" in dataset.notes[0]
