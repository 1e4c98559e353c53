//! Dates as NumPy prints them.

use grid_introspect::meta::TimeUnit;

/// The moment `count` units after the start of 1970, to the precision of the unit.
pub(super) fn iso(count: i128, unit: TimeUnit) -> String {
    let split = |count: i128, per: i128| (count.div_euclid(per), count.rem_euclid(per));
    let fraction = |digits: usize| {
        let (seconds, rest) = split(count, 10i128.pow(digits as u32));
        format!("{}.{rest:0digits$}", iso(seconds, TimeUnit::Second))
    };
    let within = |coarser, per, mark| {
        let (whole, rest) = split(count, per);
        format!("{}{mark}{rest:02}", iso(whole, coarser))
    };
    match unit {
        TimeUnit::Year => format!("{:04}", 1970 + count),
        TimeUnit::Month => {
            format!("{}-{:02}", iso(count.div_euclid(12), TimeUnit::Year), count.rem_euclid(12) + 1)
        }
        TimeUnit::Week => iso(7 * count, TimeUnit::Day),
        TimeUnit::Day => {
            // Howard Hinnant's `civil_from_days`: eras of 400 years, in years that start in March.
            let (era, day) = split(count + 719_468, 146_097);
            let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
            let day = day - (365 * year + year / 4 - year / 100);
            let month = (5 * day + 2) / 153;
            let months = 12 * (400 * era + year - 1970) + month + 2;
            format!("{}-{:02}", iso(months, TimeUnit::Month), day - (153 * month + 2) / 5 + 1)
        }
        TimeUnit::Hour => within(TimeUnit::Day, 24, 'T'),
        TimeUnit::Minute => within(TimeUnit::Hour, 60, ':'),
        TimeUnit::Second => within(TimeUnit::Minute, 60, ':'),
        TimeUnit::Millisecond => fraction(3),
        TimeUnit::Microsecond => fraction(6),
        TimeUnit::Nanosecond => fraction(9),
        TimeUnit::Picosecond => fraction(12),
        TimeUnit::Femtosecond => fraction(15),
        TimeUnit::Attosecond => fraction(18),
        _ => count.to_string(),
    }
}
