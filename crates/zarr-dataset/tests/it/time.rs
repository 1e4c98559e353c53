use zarr_dataset::{Calendar, Period, Precision, TimeUnits, format_datetime64};
use zarr_meta::TimeUnit;

/// Calendar, units, count and cftime's answer, as `tests/interop/calendars.py` drew them.
const CFTIME: &str = include_str!("../../../../tests/fixtures/cftime.tsv");

#[test]
fn random_times_have_the_dates_that_cftime_gives() {
    let mut dates = 0;
    for line in CFTIME.lines() {
        let [calendar, units, count, answer] = Vec::from_iter(line.split('\t'))[..] else { panic!("{line}") };
        let units = TimeUnits::parse(units, calendar.parse().unwrap());
        if answer == "refused" {
            assert!(units.is_err(), "{line}");
            continue;
        }
        let units = units.unwrap_or_else(|error| panic!("{line}: {error}"));
        let time = match count.parse() {
            Ok(count) => {
                let time = units.time_of_integer(count).unwrap();
                assert_eq!(units.integer_count(time), Some(count), "{line}");
                time
            }
            Err(_) => units.time_of_float(count.parse().unwrap()).unwrap(),
        };
        // A float that is off by a bit may be off by nanoseconds, which cftime rounds away.
        let fine = TimeUnits::parse("nanoseconds since 2000-01-01", units.calendar()).unwrap();
        let rounded = (fine.integer_count(time).unwrap() + 500).div_euclid(1000) * 1000;
        assert_eq!(fine.time_of_integer(rounded).unwrap().format(Precision::Microsecond), answer, "{line}");
        assert_eq!(Period::parse(&time.to_string(), units.calendar()).unwrap().start(), time, "{line}");
        assert_eq!(TimeUnits::parse(&units.to_string(), units.calendar()), Ok(units), "{line}");
        dates += 1;
    }
    assert!(dates > 800);
}

#[test]
fn spellings_that_cftime_misreads_are_read_as_xarray_does_or_refused() {
    let epoch = |date: &str, calendar| {
        TimeUnits::parse(&format!("hours since {date}"), calendar).map(|units| units.epoch().to_string())
    };
    for (date, expected) in [
        ("2026-01-05T0600", "2026-01-05T06:00"),
        ("2026-01-05T06", "2026-01-05T06:00"),
        ("20260105T060030Z", "2026-01-05T06:00:30"),
        ("2026-02", "2026-02-01"),
        ("2026-01-05 00:00:00.123456789", "2026-01-05T00:00:00.123456789"),
    ] {
        assert_eq!(epoch(date, Calendar::Standard).unwrap(), expected);
    }
    assert!(epoch("2026-01-05T0600", Calendar::NoLeap).is_err());
    assert_eq!(epoch("2026-01-05 00", Calendar::NoLeap).unwrap(), "2026-01-05");
    for date in
        ["2026-01-05 6", "2026-01-05  15:15", "2026-01-05 00:00 UTC+8", "2026-01-05 24:00", "noon", "é"]
    {
        assert!(epoch(date, Calendar::Standard).is_err(), "{date}");
    }
}

#[test]
fn a_date_stands_for_its_whole_period() {
    for (text, calendar, start, end) in [
        ("2020", Calendar::Standard, "2020-01-01", "2021-01-01"),
        ("2020-12", Calendar::NoLeap, "2020-12-01", "2021-01-01"),
        ("2020-02-30", Calendar::Day360, "2020-02-30", "2020-03-01"),
        ("1582-10-04", Calendar::Standard, "1582-10-04", "1582-10-15"),
        ("-0001", Calendar::Julian, "-0001-01-01", "0001-01-01"),
        ("2020-02-28T23", Calendar::NoLeap, "2020-02-28T23:00", "2020-03-01"),
        ("2020-01-05 06:30", Calendar::Standard, "2020-01-05T06:30", "2020-01-05T06:31"),
        ("2020-01-05T06:30:00.25", Calendar::Standard, "2020-01-05T06:30:00.250", "2020-01-05T06:30:00.260"),
    ] {
        let period = Period::parse(text, calendar).unwrap();
        assert_eq!([period.start(), period.end()].map(|time| time.to_string()), [start, end]);
        assert!(period.contains(period.start()) && !period.contains(period.end()));
    }
    for text in ["", "2021-02-29", "2020-13", "202001", "2020-01-05x", "1582-10-10", "0000", "99999999999-01"]
    {
        assert!(Period::parse(text, Calendar::Standard).is_err(), "{text}");
    }
}

#[test]
fn calendars_convert_only_where_they_agree() {
    let units = |calendar| TimeUnits::parse("days since 1600-01-01", calendar).unwrap();
    let count = |days, to| units(to).integer_count(units(Calendar::Standard).time_of_integer(days).unwrap());
    assert_eq!(count(5, Calendar::ProlepticGregorian), Some(5));
    assert_eq!(count(-10_000, Calendar::ProlepticGregorian), None);
    assert_eq!(count(5, Calendar::NoLeap), None);
    assert_eq!(count(5, Calendar::Julian), None);
}

#[test]
fn counts_that_are_no_dates_are_errors() {
    let units = TimeUnits::parse("days since 2000-01-01", Calendar::Standard).unwrap();
    for count in [f64::NAN, f64::INFINITY, 9.97e36, -1e300] {
        assert!(units.time_of_float(count).is_err());
    }
    assert!(units.time_of_integer(i128::MIN).is_err());
}

#[test]
fn numpy_times_print_as_in_numpy() {
    assert_eq!(format_datetime64(-1, TimeUnit::Month, 1), "1969-12");
    assert_eq!(format_datetime64(-1971, TimeUnit::Year, 1), "-001");
    assert_eq!(format_datetime64(3, TimeUnit::Hour, 10), "1970-01-02T06");
    assert_eq!(format_datetime64(-1, TimeUnit::Picosecond, 1), "1969-12-31T23:59:59.999999999999");
    assert!(format_datetime64(i64::MAX, TimeUnit::Year, u32::MAX).len() > 20);
}
