"""Random CF times with the dates that cftime gives them, as a table for the tests of `zarr-dataset`."""

import random
import warnings

import cftime

CALENDARS = ["standard", "Gregorian", "proleptic_gregorian", "julian", "noleap", "365_day", "all_leap"]
CALENDARS += ["366_day", "360_day", "tai"]
# Each unit's spellings, by its length in microseconds.
UNITS = {
    1: "microseconds microsecond microsec microsecs",
    10**3: "milliseconds millisecond millisec millisecs msec msecs ms",
    10**6: "second seconds sec secs s",
    60 * 10**6: "minute minutes min mins",
    3600 * 10**6: "hour hours hr hrs h Hours",
    86400 * 10**6: "day days d DAYS",
    30 * 86400 * 10**6: "month months",
    365 * 86400 * 10**6: "common_year common_years",
}
ZONES = ["", "", "", "Z", " UTC", " GMT", " 0:00", "+00:00", " -6:00", " +0530", "-03", " +1", " -930"]


def epoch(rng):
    """A date that some calendars lack: near the reform of 1582, the year 0 and the ends of months."""
    year = rng.choice([1582, 1582, 1, 0, -1, 1900, 2000, rng.randint(-4800, 12000), rng.randint(1850, 2100)])
    month = rng.choice([2, 10, rng.randint(1, 12)])
    day = rng.choice([1, rng.randint(28, 31), rng.randint(1, 28)])
    width = rng.choice([1, 2])
    text = f"{year:0{2 * width}}-{month:0{width}}-{day:0{width}}"
    fields = [f"{rng.randrange(most):0{width}}" for most in (24, 60, 60)][: rng.choice([0, 2, 3, 3])]
    if fields:
        text += rng.choice(" T_") + ":".join(fields)
    if len(fields) == 3:
        text += rng.choice(["", "", ".0", ".5", ".000125"])
    return text + rng.choice(ZONES)


def row(rng):
    length, calendar = rng.choice(list(UNITS)), rng.choice(CALENDARS)
    if length > 86400 * 10**6 and rng.random() < 0.9:
        calendar = "360_day" if "month" in UNITS[length] else "noleap"
    units = f"{rng.choice(UNITS[length].split())} {rng.choice(['since', 'since', 'SINCE '])} {epoch(rng)}"
    days = rng.choice([40, 400, 1_000_000])
    count = rng.randint(-days * 86400 * 10**6, days * 86400 * 10**6) // length
    if length >= 60 * 10**6 and days < 1000 and rng.random() < 0.5:
        count += rng.randrange(60) / 60
    if calendar == "tai":
        # cftime refuses dates before 1958 here, and zones.
        units, count = f"seconds since {rng.randint(1958, 2100)}-01-01", rng.randrange(10**9)
    try:
        date = cftime.num2date(count, units, calendar)
        year = f"{date.year:05}" if date.year < 0 else f"{date.year:04}"
        answer = f"{year}-{date.month:02}-{date.day:02}T{date.hour:02}:{date.minute:02}:{date.second:02}"
        answer += f".{date.microsecond:06}"
    except ValueError:
        answer = "refused"
    return f"{calendar}\t{units}\t{count!r}\t{answer}\n"


def table(rows=1200, seed=0):
    rng = random.Random(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cftime.CFWarning)
        return "".join(row(rng) for _ in range(rows))
