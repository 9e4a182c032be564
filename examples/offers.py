"""Write offers.csv: a made-up year of what a shop offered its customers, and what it earned."""

import csv
import random
from pathlib import Path

OFFERS = ["discount", "free shipping", "nothing"]
COLUMNS = ["customer", "region", "plan", "age", "weeks away", "offer", "chance", "profit"]


def expected_profit(offer, plan, region, weeks_away):
    """Those who have drifted away need a discount, and those up north dislike paying for post."""
    buys = 0.1 if weeks_away > 12 else 0.6
    if offer == "discount":
        return 30 * 0.65
    if offer == "free shipping":
        return 36 * (buys + 0.3 * (region == "north" and plan == "basic"))
    return 40 * buys


def visit(rng, number):
    """The shop's rule is free shipping for all, but in three visits of ten it tries any offer."""
    region, plan = rng.choice(["north", "south", "west", None]), rng.choice(["basic", "plus"])
    age, weeks_away = rng.choice([None, *range(18, 28)]), rng.randrange(26)
    offer = rng.choice(OFFERS) if rng.random() < 0.3 else "free shipping"
    chance = 0.8 if offer == "free shipping" else 0.1
    profit = round(rng.gauss(expected_profit(offer, plan, region, weeks_away), 10), 2)
    return [f"C{number:06}", region, plan, age, weeks_away, offer, chance, profit]


if __name__ == "__main__":
    rng = random.Random(0)
    with Path("offers.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *(visit(rng, number) for number in range(8000))])
