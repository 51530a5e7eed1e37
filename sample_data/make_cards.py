"""Write the synthetic card payments of the history examples. No card or payment is real.

A fraud is one of a burst on a stolen card, or a payment at a compromised terminal. Neither shows
in the payment's own columns.

Usage: python sample_data/make_cards.py [DIRECTORY]
"""

import csv
import random
import sys
from datetime import datetime, timedelta
from itertools import cycle
from pathlib import Path

START_DATE = datetime(2026, 1, 1)
# The last week is as long as the label delay, so none of its labels is known when it is scored.
TRAINING_DAYS, TOTAL_DAYS = 59, 66
CARD_COUNT, TERMINAL_COUNT, USUAL_TERMINAL_COUNT = 250, 100, 5
ROUTINE_PAYMENT_COUNT, SHOPPING_TRIP_COUNT, STOLEN_CARD_COUNT = 5000, 120, 45
COMPROMISE_INTERVAL_DAYS, COMPROMISE_DAYS, COMPROMISED_FRAUD_RATE = 9, 28, 0.6
TERMINAL_TYPES = "shop", "shop", "fuel", "restaurant", "online"


def generate_payments():
    """Return the payments in time order, and the indices of the compromised terminals.

    A payment is (day, card index, terminal index, amount, is_fraud).
    """
    rng = random.Random(2)
    usual_amounts = [rng.lognormvariate(3.5, 0.9) for _ in range(CARD_COUNT)]
    usual_terminals = [
        rng.sample(range(TERMINAL_COUNT), USUAL_TERMINAL_COUNT) for _ in range(CARD_COUNT)
    ]
    start_days = range(-COMPROMISE_DAYS // 2, TOTAL_DAYS, COMPROMISE_INTERVAL_DAYS)
    compromised = rng.sample(range(TERMINAL_COUNT), len(start_days))
    compromise_starts = dict(zip(compromised, start_days, strict=True))
    payments = []

    def add_burst(day, payment_count, is_stolen):
        card = rng.randrange(CARD_COUNT)
        for _ in range(payment_count):
            is_usual = not is_stolen and rng.random() < 0.85
            terminal = rng.choice(usual_terminals[card] if is_usual else range(TERMINAL_COUNT))
            amount = usual_amounts[card] * rng.lognormvariate(0.9 if is_stolen else 0, 0.5)
            compromised_days = day - compromise_starts.get(terminal, TOTAL_DAYS)
            is_compromised = 0 <= compromised_days < COMPROMISE_DAYS
            is_fraud = is_stolen or (is_compromised and rng.random() < COMPROMISED_FRAUD_RATE)
            payments.append((day, card, terminal, amount, is_fraud))
            day += rng.expovariate(1 / (10 if is_stolen else 40)) / 1440

    def sample_day():
        return rng.randrange(TOTAL_DAYS) + rng.triangular(5, 24, 16) / 24

    for _ in range(ROUTINE_PAYMENT_COUNT):
        add_burst(sample_day(), 1, is_stolen=False)
    for _ in range(SHOPPING_TRIP_COUNT):
        add_burst(sample_day(), rng.randint(2, 4), is_stolen=False)
    for _ in range(STOLEN_CARD_COUNT):
        add_burst(sample_day(), rng.randint(2, 7), is_stolen=True)
    return sorted(payment for payment in payments if payment[0] < TOTAL_DAYS), compromised


def write_cards(output_directory):
    """Write the training payments, the next week's without and with labels, and the terminals."""
    header = ["payment_id", "time", "card", "terminal", "amount", "fraud"]
    training_rows, test_rows = [header], [header]
    payments, compromised = generate_payments()
    for index, (day, card, terminal, amount, is_fraud) in enumerate(payments):
        (training_rows if day < TRAINING_DAYS else test_rows).append(
            [
                f"P{10_001 + index}",
                f"{START_DATE + timedelta(days=day):%Y-%m-%d %H:%M:%S}",
                f"C{card:03}",
                f"T{terminal:02}",
                f"{amount:.2f}",
                "yes" if is_fraud else "no",
            ]
        )
    terminal_types = dict(zip(range(TERMINAL_COUNT), cycle(TERMINAL_TYPES)))
    terminal_types |= dict.fromkeys(compromised, "fuel")
    terminal_rows = [[f"T{terminal:02}", name] for terminal, name in terminal_types.items()]
    for file_name, rows in [
        ("cards.csv", training_rows),
        ("week.csv", [row[:-1] for row in test_rows]),
        ("week-outcomes.csv", test_rows),
        ("terminals.csv", [["terminal", "type"], *terminal_rows]),
    ]:
        with open(output_directory / file_name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write_cards(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
