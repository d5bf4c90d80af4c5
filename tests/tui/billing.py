"""A small billing library with a real bug: it counts one day too few when the clocks go forward."""

import random

FILES = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = --disable-plugin-autoload\n",
    "billing/__init__.py": "",
    "billing/periods.py": '''\
"""Billing periods, which start and end at midnight where the customer is."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo


def midnight(day: date, zone: ZoneInfo) -> datetime:
    """The start of a local day, in UTC, as the database keeps it."""
    return datetime.combine(day, time(), zone).astimezone(UTC)


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime
    zone: ZoneInfo

    @classmethod
    def month(cls, year: int, month: int, zone: ZoneInfo) -> "Period":
        following = date(year + month // 12, month % 12 + 1, 1)
        return cls(midnight(date(year, month, 1), zone), midnight(following, zone), zone)

    @property
    def days(self) -> int:
        return (self.end - self.start).days

    def since(self, day: date) -> "Period":
        """What is left of the period from a day on."""
        start = midnight(day, self.zone)
        if not self.start <= start < self.end:
            raise ValueError(f"{day} is outside the period")
        return Period(start, self.end, self.zone)
''',
    "billing/proration.py": '''\
"""Charge for part of a period."""

from datetime import date
from decimal import ROUND_HALF_EVEN, Decimal

from billing.periods import Period

CENT = Decimal("0.01")


def prorate(price: Decimal, period: Period, since: date) -> Decimal:
    """The share of a monthly price for the days from `since` on."""
    share = Decimal(period.since(since).days) / period.days
    return (price * share).quantize(CENT, ROUND_HALF_EVEN)


def upgrade(old: Decimal, new: Decimal, period: Period, day: date) -> Decimal:
    """Charge for the new plan, less the unused part of the old one."""
    return prorate(new, period, day) - prorate(old, period, day)
''',
    "billing/usage.py": '''\
"""Metered allowances."""

from billing.periods import Period

SECONDS_PER_DAY = 86_400


def allowance(per_day: int, period: Period) -> int:
    """How many API calls a period includes."""
    seconds = (period.end - period.start).total_seconds()
    return per_day * int(seconds // SECONDS_PER_DAY)
''',
    "tests/test_billing.py": """\
from datetime import date
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from billing.periods import Period
from billing.proration import upgrade
from billing.usage import allowance

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("month", "day", "charge"), [(1, 17, "30.00"), (3, 17, "30.00"), (10, 17, "30.00")]
)
def test_upgrade(month, day, charge):
    period = Period.month(2025, month, BERLIN)
    billed = upgrade(Decimal(31), Decimal(93), period, date(2025, month, day))
    assert billed == Decimal(charge)


@pytest.mark.parametrize(("month", "days"), [(1, 31), (2, 28), (3, 31), (10, 31)])
def test_allowance(month, days):
    calls = allowance(1000, Period.month(2025, month, BERLIN))
    assert calls == 1000 * days
""",
}


def invoice_log():
    """A night's run of the invoicer, in which some accounts do not reconcile."""
    rng, lines = random.Random(3), []
    zones = ["Asia/Tokyo", "UTC", "Asia/Kolkata"] * 6 + ["Europe/Berlin", "America/New_York"]
    for n in range(600):
        zone, stamp = rng.choice(zones), f"04-01 02:{n // 60:02}:{n % 60:02}"
        invoice = f"inv={41000 + n} zone={zone}"
        if zone.startswith(("Europe", "America")):
            lines.append(f"{stamp} ERROR {invoice} days=30 expected=31")
        else:
            lines.append(f"{stamp} INFO {invoice} days=31 total={rng.randrange(9, 400)}.00")
    return "\n".join(lines) + "\n"
