"""Prints Nexmark events as JSON lines: `generate.py COUNT [MILLISECONDS_APART]`. The output is the same every time."""

import json
import random
import sys
from datetime import datetime, timedelta

START = datetime(2024, 5, 6, 23, 58)
FIRST_ID = 1000
PLACES = [("Portland", "OR"), ("Boise", "ID"), ("Fresno", "CA"), ("Phoenix", "AZ"), ("Seattle", "WA")]
CHANNELS = ["Apple", "Google", "Facebook", "Baidu", "channel-7", "channel-42"]


def stamp(moment: datetime) -> str:
    return moment.isoformat(" ", "milliseconds")


def event(number: int, gap: timedelta, chance: random.Random) -> dict[str, object]:
    """Of every 50 events, one is a person, three are auctions and the rest are bids, as in the benchmark."""
    round_number, place = divmod(number, 50)
    now = START + number * gap
    extra = "".join(chance.choices("abcde", k=6))
    somebody = FIRST_ID + chance.randint(max(0, round_number - 5), round_number)
    body: dict[str, object]
    if place == 0:
        city, state = PLACES[round_number % len(PLACES)]
        body = {"id": FIRST_ID + round_number, "name": f"Person {round_number}", "city": city, "state": state}
        body |= {"emailAddress": f"p{round_number}@example.com", "creditCard": "0000 0000 0000 0000"}
    elif place <= 3:
        body = {"id": FIRST_ID + 3 * round_number + place - 1, "itemName": f"item {number}", "description": extra}
        body |= {"initialBid": 100, "reserve": 5000, "seller": somebody, "category": chance.randint(10, 12)}
        body |= {"expires": stamp(now + chance.randint(20, 200) * gap)}
    else:
        newest = 3 * round_number + 2
        query = chance.choice(["", f"&channel_id={chance.randint(4, 99)}"])
        body = {"auction": FIRST_ID + chance.randint(max(0, newest - 8), newest), "bidder": somebody}
        body |= {"price": round(10 ** chance.uniform(3, 8)), "channel": chance.choice(CHANNELS)}
        body |= {"url": f"https://example.com/{extra[:2]}/{extra[2:4]}/{extra[4:]}/item.htm?query=1{query}"}
    kind = 0 if place == 0 else 1 if place <= 3 else 2
    return {"event_type": kind, ("person", "auction", "bid")[kind]: body | {"dateTime": stamp(now), "extra": extra}}


def main() -> None:
    if len(sys.argv) not in (2, 3) or not all(argument.isdigit() for argument in sys.argv[1:]):
        sys.exit(__doc__)
    gap = timedelta(milliseconds=int(sys.argv[2]) if len(sys.argv) == 3 else 10)
    chance = random.Random(1)
    for number in range(int(sys.argv[1])):
        print(json.dumps(event(number, gap, chance)))


if __name__ == "__main__":
    main()
