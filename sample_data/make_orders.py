"""Write the synthetic orders that the tutorial uses. No order or customer in them is real.

Usage: python sample_data/make_orders.py [DIRECTORY]
"""

import csv
import math
import random
import sys
from datetime import datetime
from pathlib import Path

START_DATE, SPLIT_DATE, END_DATE = (datetime(2026, month, 1) for month in (1, 10, 11))
ORDER_COUNT, CUSTOMER_COUNT = 8000, 2500

# Each category maps to its sampling weight and its effect on the log odds of fraud.
PRODUCTS = {"clothes": (5, 0), "books": (3, -1), "toys": (2, 0), "phones": (2, 1.3)}
PAYMENTS = {"card": (6, 0), "wallet": (3, -0.4), "new card": (1.5, 1.4)}
REGIONS = {"north": (3, 0), "south": (3, 0), "east": (2, 0), "west": (2, 0.3)}
NOTE_BODIES = {
    "": (6, 0),
    "please ring the bell": (2, -0.3),
    "it is a birthday present": (2, -0.8),
    "leave it with a neighbour": (2, -0.3),
    "the dog is friendly": (1, -0.5),
    "urgent, send it today": (0.8, 1.8),
    "no signature needed": (0.6, 2.0),
    "deliver to my other address": (0.5, 2.2),
}
NOTE_PREFIXES = "", "", "Hello, ", "Hi, ", "Good day, ", "Dear shop, "
NOTE_SUFFIXES = (
    "",
    "",
    ", thanks",
    ", thank you very much",
    " if you can",
    ", flat {}",
    ", gate code {}",
)


def sample_category(rng, categories):
    """Return a random category and its effect on the log odds."""
    (category,) = rng.choices(list(categories), [weight for weight, _ in categories.values()])
    return category, categories[category][1]


def generate_orders():
    """Yield one dict per order, in date order."""
    rng = random.Random(0)
    customers = [(sample_category(rng, REGIONS), rng.gauss(0, 0.5)) for _ in range(CUSTOMER_COUNT)]
    for index, elapsed_fraction in enumerate(sorted(rng.random() for _ in range(ORDER_COUNT))):
        timestamp = START_DATE + (END_DATE - START_DATE) * elapsed_fraction
        timestamp = timestamp.replace(hour=int(rng.triangular(1, 29, 17)) % 24)
        customer_index = int(CUSTOMER_COUNT * rng.random() * (0.5 + elapsed_fraction / 2))
        (region, region_effect), customer_effect = customers[customer_index]
        product, product_effect = sample_category(rng, PRODUCTS)
        payment, payment_effect = sample_category(rng, PAYMENTS)
        note_body, note_effect = sample_category(rng, NOTE_BODIES)
        amount = rng.lognormvariate(5.4 if product == "phones" else 3.8, 0.8)
        log_odds = (
            -5.6 + region_effect + customer_effect + product_effect + payment_effect + note_effect
        )
        log_odds += 0.9 * math.log(amount / 60) + 2.0 * (timestamp.hour < 6)
        is_fraud = rng.random() < 1 / (1 + math.exp(-1.25 * log_odds - 1.2))
        note_prefix = rng.choice(NOTE_PREFIXES)
        note_suffix = rng.choice(NOTE_SUFFIXES).format(rng.randint(1, 99))
        yield {
            "order_id": f"A{10_001 + index}",
            "placed": f"{timestamp:%Y-%m-%d %H:%M}",
            "customer": f"C{customer_index:04}",
            "region": region,
            "product": product,
            "amount": f"${amount:,.2f}",
            "payment": payment,
            "note": note_prefix + note_body + note_suffix if note_body else "",
            "refund": f"${amount:,.2f}" if is_fraud else "",
            "fraud": "yes" if is_fraud else "no",
        }


def write_orders(output_directory):
    """Write the training orders, and October's orders without and with their labels."""
    orders = list(generate_orders())
    training_orders = [order for order in orders if order["placed"] < f"{SPLIT_DATE:%F}"]
    test_orders = [order for order in orders if order["placed"] >= f"{SPLIT_DATE:%F}"]
    for file_name, rows, omitted_columns in [
        ("orders.csv", training_orders, ()),
        ("october.csv", test_orders, ("refund", "fraud")),
        ("october-outcomes.csv", test_orders, ("refund",)),
    ]:
        columns = [column for column in orders[0] if column not in omitted_columns]
        with open(output_directory / file_name, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write_orders(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
