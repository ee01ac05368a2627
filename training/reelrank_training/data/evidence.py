"""At a first fit, find the roles that names alone did not settle, by what the columns hold."""

import pyarrow.compute as pc

from reelrank.errors import DataError
from reelrank.features.kinds import KINDS
from reelrank_training.data.outcomes import apparent_role, are_counts, names_a_rating
from reelrank_training.data.roles import CLOCK_TIME, PERSON_ID, LogRoles, single_share
from reelrank_training.data.sources import Role, find_name, name_words, named, setting, squashed, word_set

OUTCOME_ROLES = frozenset(["rating", "clicked", "type"])
MOST_TYPES = 50
EVENT_NAMES = word_set("event action behavior behaviour interaction activity type")
LOOKS = word_set("view viewed pageview pv click clicked impression play watch")
EVENTS = LOOKS | word_set(
    "purchase purchased buy transaction order cart addtocart removefromcart checkout fav favorite favourite "
    "wishlist like liked dislike share shared save saved skip bookmark follow comment ordered bought added"
)
PLACES = word_set("page screen tab list grid widget")
ORDER_TIME = r"((order|purchase|invoice|transaction|sale|placed|created)_?)+(date|time|timestamp|at)"
SIGN_UP = r".*(join|birth|dob|sign|regist|member|since|first|account|customer|user).*"


def _type(log: LogRoles) -> None:
    for name in log.candidates("type"):
        if len(texts := set(log.cells(name).texts)) > MOST_TYPES:
            continue
        # As in `view_item` or `Added to Cart`. A `cart_page` is a place.
        values = [{squashed(text), *name_words(text)} for text in texts]
        events = [words for words in values if words & EVENTS and not words & PLACES]
        is_named = squashed(name) in EVENT_NAMES and (events or (len(values) > 1 and log.varies(name)))
        looks = sum(bool(words & LOOKS) for words in events)
        is_evident = looks and 2 * len(events) > max(len(values), 2)
        if is_named or (is_evident and (looks < len(events) or set(map(squashed, texts)) & LOOKS)):
            log.take("type", name, "its values name what the user did")


def _time(log: LogRoles) -> None:
    dates = [name for name in log.candidates("timestamp") if KINDS["date"].recognise(log.cells(name))]
    # Where each user has one order, its time is the same in all their rows, as a sign-up date is.
    possible = [
        name for name in dates if log.fixed_share(name, "item_id") != 1 and not named(SIGN_UP, [name])
    ]
    times = list(filter(log.varies, dates)) or possible
    # An order is paid and shipped later.
    times = named(f"{ORDER_TIME}|date_created", times) or times
    if len(times) > 1:
        raise DataError(
            f"{log.table.file}: each of {', '.join(map(repr, times))} may be the time of the row. "
            f'Name it in the config, or "" for none:{setting("data.columns", "timestamp", times[0])}'
        )
    if times:
        log.take("timestamp", times[0], "it holds the times of the rows")


def _time_of_day(log: LogRoles) -> None:
    clocks = [name for name in log.candidates("time_of_day") if log.cells(name).are(CLOCK_TIME)]
    if clocks and (day := log.names.get("timestamp")) and not log.cells(day).holds(r":0?[1-9]|^\d{9}"):
        words = {*name_words(day), "time", "clock", "of", "day", "hour", "local", "utc"}
        # Under another name, `3:45` may be how long a song is.
        late = [name for name in clocks if log.cells(name).holds(r"(?i)^(1[3-9]|2\d):|pm")]
        if found := [name for name in clocks if words.issuperset(name_words(name))] or late[: len(late) == 1]:
            log.take("time_of_day", found[0], f"{day!r} has only the day")


def _recurring_user(log: LogRoles) -> None:
    """Some shops number their customers anew for each order."""
    occasions = [log.texts(log.names[role]) for role in ("order_id", "timestamp") if role in log.names]
    if not occasions or not log.is_guessed("user_id"):
        return
    user, listed = log.names["user_id"], log.sides.get("user_id")
    people = [name for name in named(PERSON_ID, log.free) if not listed or find_name([name], listed.names)]
    once = {name: single_share(log.texts(name), pc.coalesce(*occasions), 1) for name in (user, *people)}
    most_empty = log.texts(user).null_count + len(log.texts(user)) / 10
    better = [name for name in people if once[name] < once[user] and log.texts(name).null_count <= most_empty]
    if better and once[user] > 0.99:
        log.take("user_id", better[0], f"it recurs, while {user!r} is new each time")
    elif "order_id" in log.names and once[user] == 1:
        log.reading.notes.append(
            f"warning: {log.table.column(user)}: no user has a second order; if another column tells who "
            "comes back, name it as user_id under [data.columns]"
        )


def _outcome_role(log: LogRoles, name: str) -> Role | None:
    texts = {text.lower() for text in set(log.cells(name).texts)}
    role = apparent_role(name, texts, log.numbers(name), bool(log.names.keys() & OUTCOME_ROLES))
    return role if role and log.varies(name) else None


def _misnamed_label(log: LogRoles, threshold: float | None) -> None:
    """Tools call the rating a `value` or a `label`, and a count of plays a `rating`."""
    names = log.names
    if log.is_guessed("value") and log.is_open("rating") and "clicked" not in names:
        if "type" in names:
            valued = log.texts(names["type"]).filter(pc.is_valid(log.texts(names["value"])))
            if pc.all(pc.match_substring_regex(valued, "(?i)^rat(ing|ed?)$")).as_py():
                log.take("rating", names.pop("value"), "only ratings have a value")
        elif squashed(names["value"]) == "value" and _outcome_role(log, names["value"]) in OUTCOME_ROLES:
            del names["value"]
    for role in ("rating", "clicked"):
        numbers = log.numbers(names[role]) if log.is_guessed(role) else None
        if numbers is None or not len(numbers):
            continue
        if threshold is None and log.is_open("value") and are_counts(numbers, names[role]):
            log.take("value", names.pop(role), "its values are counts, and one play is a like")
        elif squashed(names[role]) == "label" and log.is_open("rating") and numbers.max() > 1:
            log.take("rating", names.pop(role), "its values are no clicks but a scale")


def _label(log: LogRoles) -> None:
    log.suspects = {name: role for name in log.free if (role := _outcome_role(log, name))}
    ratings = [name for name, role in log.suspects.items() if role == "rating" and names_a_rating(name)]
    if len(ratings) == 1 and log.is_open("rating"):
        log.take("rating", ratings[0], "its name and values are a rating's")
    for name, role in log.suspects.items():
        if role != "value" and log.is_open(role) and not log.names.keys() & OUTCOME_ROLES:
            as_feature = setting("data.context", name, "categorical" if role == "clicked" else "numeric")
            raise DataError(
                f"{log.table.column(name)} looks like the outcome of the row. Say in the config that "
                f"it is:{setting('data.columns', role, name)}\n\n"
                f'or that it is known before the user acts ("ignore" leaves it out):{as_feature}'
            )


def _order(log: LogRoles) -> None:
    """Shopify calls an order's number `Name`."""
    if "timestamp" in log.names and not log.names.keys() & OUTCOME_ROLES:
        shared = [log.texts(log.names["user_id"]), log.texts(log.names["timestamp"])]
        for name in log.candidates("order_id"):
            is_number = log.cells(name).are(r"^[#\w-]*\d[\w/-]*$") and log.cells(name).distinct_share() < 0.95
            if is_number and all(single_share(log.texts(name), other, 1) > 0.98 for other in shared):
                log.take("order_id", name, "the rows of each value have one user and one time")


def _title(log: LogRoles) -> None:
    for name in log.candidates("title"):
        if name_words(name)[-1] in ("title", "name", "description") and log.describes_item(name):
            titles, items = (len(pc.unique(log.texts(one))) for one in (name, log.names["item_id"]))
            if titles > 0.8 * items:
                log.take("title", name, "each item has its own")


def find_by_evidence(log: LogRoles, threshold: float | None) -> None:
    """Each step leans on those before it."""
    for find in (_type, _time, _time_of_day, _recurring_user):
        find(log)
    _misnamed_label(log, threshold)
    for find in (_label, _order, _title):
        find(log)
