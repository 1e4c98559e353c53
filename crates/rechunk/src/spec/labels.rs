//! From the labels of one dimension to the indices that a selection picks. It does no I/O.

use std::cmp::Ordering;
use std::ops::Range;

use zarr_dataset::{Calendar, Encoding, Packing, Period, Value};
use zarr_meta::{DataType, text};

use super::sel::Term;

/// What a dimension's labels are, and so how typed ones are read.
#[derive(Debug, Clone)]
pub(super) enum Kind {
    /// With the type that they are stored in, to which a typed number is rounded.
    Number(DataType),
    Packed(Packing),
    Time(Calendar),
    Duration,
    Text,
}

impl Kind {
    pub(super) fn of(encoding: &Encoding) -> Self {
        match encoding.time_units() {
            Some(units) => Self::Time(units.calendar()),
            None if encoding.is_duration() => Self::Duration,
            None if matches!(encoding.data_type().kind(), 'S' | 'U' | 'T') => Self::Text,
            None => {
                encoding.packing().map_or_else(|| Self::Number(encoding.data_type().clone()), Self::Packed)
            }
        }
    }

    fn read(&self, text: &str) -> Result<Span, String> {
        let value = match self {
            Self::Time(calendar) => {
                let period = Period::parse(text, *calendar).map_err(|error| error.to_string())?;
                let [first, end] = [period.start(), period.end()].map(Value::Time);
                return Ok(Span { first, last: end, includes_last: false });
            }
            Self::Text => Value::Text(text.to_owned()),
            Self::Packed(packing) => {
                let typed = Self::Number(DataType::Float64).read(text)?.first;
                typed.as_f64().and_then(|number| packed_label(number, packing)).map_or(typed, Value::Float)
            }
            Self::Duration => Value::Duration(nanoseconds(text).ok_or_else(|| {
                format!(
                    "{text:?} is not a length of time, as these labels are; write it like 90min, 6h or 2d"
                )
            })?),
            Self::Number(data_type) => match (text.parse::<i128>(), text.parse::<f64>()) {
                (_, Ok(number)) if *data_type == DataType::Float32 && !number.is_nan() => {
                    Value::Float((number as f32).into())
                }
                (Ok(whole), _) => Value::Integer(whole),
                (_, Ok(number)) if !number.is_nan() => Value::Float(number),
                _ if text.contains(':') => {
                    return Err(format!("{text:?} is not a number; a range is FROM..TO"));
                }
                _ => return Err(format!("{text:?} is not a number, as these labels are")),
            },
        };
        Ok(Span { first: value.clone(), last: value, includes_last: true })
    }

    /// A label as it would be typed.
    fn spell(&self, label: &Value) -> String {
        match (self, label) {
            (Self::Number(DataType::Float32), Value::Float(number)) => format!("{:?}", *number as f32),
            _ => label.to_string(),
        }
    }
}

/// The label that a typed number means, if they differ only by the rounding of a float32 `scale_factor` or
/// `add_offset`.
fn packed_label(typed: f64, &Packing { scale, offset, .. }: &Packing) -> Option<f64> {
    let label = ((typed - offset) / scale).round() * scale + offset;
    let margin = (f64::from(f32::EPSILON) * (typed.abs() + offset.abs())).min(scale.abs() / 4.0);
    ((label - typed).abs() <= margin).then_some(label)
}

fn nanoseconds(text: &str) -> Option<i128> {
    const SECOND: i128 = 1_000_000_000;
    let (count, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = match unit.to_ascii_lowercase().as_str() {
        "ns" => 1,
        "us" => 1_000,
        "ms" => 1_000_000,
        "s" | "second" | "seconds" => SECOND,
        "min" | "minute" | "minutes" => 60 * SECOND,
        "h" | "hour" | "hours" => 3_600 * SECOND,
        "d" | "day" | "days" => 86_400 * SECOND,
        _ => return None,
    };
    match count.trim().parse::<i128>() {
        Ok(whole) => whole.checked_mul(unit),
        Err(_) => count.trim().parse::<f64>().ok().map(|count| (count * unit as f64).round() as i128),
    }
}

/// The labels that one typed label stands for: itself, or the period of a date.
#[derive(Debug, Clone)]
struct Span {
    first: Value,
    last: Value,
    includes_last: bool,
}

impl Span {
    fn starts_after(&self, label: &Value) -> bool {
        order(label, &self.first).is_lt()
    }

    fn ends_before(&self, label: &Value) -> bool {
        order(label, &self.last).is_gt() || (order(label, &self.last).is_eq() && !self.includes_last)
    }
}

fn order(a: &Value, b: &Value) -> Ordering {
    a.compare(b).unwrap_or(Ordering::Equal)
}

/// One term, and what has been found for it.
struct Search<'a> {
    term: &'a Term,
    /// As they were typed.
    ends: [Option<Span>; 2],
    runs: Vec<Range<u64>>,
    /// The labels just below and just above what it picks.
    below: Option<Value>,
    above: Option<Value>,
}

impl Search<'_> {
    fn is_reversed(&self) -> bool {
        matches!(&self.ends, [Some(from), Some(to)] if to.ends_before(&from.first))
    }

    /// `sorted` has labels and their indices, which follow those of earlier calls.
    fn look_in(&mut self, sorted: &[(Value, u64)], descends: bool) {
        // An open range goes from the start of the axis, or to its end.
        let is_open = self.ends.iter().any(Option::is_none);
        let [from, to] = &self.ends;
        let (low, high) = if self.is_reversed() || (is_open && descends) { (to, from) } else { (from, to) };
        let start =
            low.as_ref().map_or(0, |low| sorted.partition_point(|(label, _)| low.starts_after(label)));
        let end = high
            .as_ref()
            .map_or(sorted.len(), |high| sorted.partition_point(|(label, _)| !high.ends_before(label)));
        let mut indices = Vec::from_iter(sorted[start..end.max(start)].iter().map(|&(_, index)| index));
        indices.sort_unstable();
        indices.into_iter().for_each(|index| append(&mut self.runs, index..index + 1));
        let label = |found: Option<&(Value, u64)>| found.map(|(label, _)| label.clone());
        self.below = self.below.take().into_iter().chain(label(sorted[..start].last())).max_by(order);
        self.above = self.above.take().into_iter().chain(label(sorted.get(end))).min_by(order);
    }
}

fn append(runs: &mut Vec<Range<u64>>, run: Range<u64>) {
    match runs.last_mut() {
        Some(last) if last.end == run.start => last.end = run.end,
        _ => runs.push(run),
    }
}

/// The runs of indices that `terms` pick, in their order. `blocks` are all the labels, a part at a time. The outer
/// error is that of a block, and the inner one says what is wrong with the terms.
pub(super) fn find<'a, E>(
    terms: &'a [Term],
    kind: &Kind,
    blocks: impl Iterator<Item = Result<Vec<Value>, E>>,
) -> Result<Result<Vec<Range<u64>>, String>, E> {
    let search = |term: &'a Term| {
        let read = |end: Option<&String>| end.map(|text| kind.read(text)).transpose();
        let ends = match term {
            Term::Label(label) => [read(Some(label))?, read(Some(label))?],
            Term::Range(from, to) => [read(from.as_ref())?, read(to.as_ref())?],
        };
        Ok(Search { term, ends, runs: Vec::new(), below: None, above: None })
    };
    let mut searches = match terms.iter().map(search).collect::<Result<Vec<_>, String>>() {
        Ok(searches) => searches,
        Err(problem) => return Ok(Err(problem)),
    };
    let (mut axis, mut count) = (Axis::default(), 0);
    for block in blocks {
        let block = block?;
        let first = count;
        count += block.len() as u64;
        let is_known = |(label, _): &(Value, u64)| !matches!(label, Value::Missing | Value::Bytes(_));
        let mut sorted = Vec::from_iter(block.into_iter().zip(first..).filter(is_known));
        axis.note(&sorted);
        sorted.sort_by(|a, b| order(&a.0, &b.0));
        searches.iter_mut().for_each(|search| search.look_in(&sorted, axis.descends()));
    }
    Ok(joined(searches, kind, &axis))
}

/// What is known of the labels so far.
#[derive(Default)]
struct Axis {
    first: Option<Value>,
    last: Option<Value>,
    rises: bool,
    falls: bool,
}

impl Axis {
    fn note(&mut self, labels: &[(Value, u64)]) {
        let mut previous = self.last.as_ref();
        for (label, _) in labels {
            let step = previous.map_or(Ordering::Equal, |previous| order(label, previous));
            (self.rises, self.falls) = (self.rises || step.is_gt(), self.falls || step.is_lt());
            previous = Some(label);
        }
        self.last = previous.cloned();
        self.first = self.first.take().or_else(|| Some(labels.first()?.0.clone()));
    }

    fn descends(&self) -> bool {
        self.falls && !self.rises
    }
}

fn joined(searches: Vec<Search<'_>>, kind: &Kind, axis: &Axis) -> Result<Vec<Range<u64>>, String> {
    let (Some(first), Some(last)) = (&axis.first, &axis.last) else {
        return Err("it has no labels to pick from".to_owned());
    };
    let extent = format!("the labels go from {} to {}", kind.spell(first), kind.spell(last));
    let mut runs = Vec::new();
    for search in searches {
        let term = search.term;
        if let Term::Range(from, to) = term {
            if axis.rises && axis.falls && (from.is_some() || to.is_some()) {
                return Err(format!(
                    "the labels are not in order, so {term} is no range of them; list them with +"
                ));
            }
            if axis.rises && search.is_reversed() {
                let [swapped, tail, head] = [(to, from), (from, &None), (&None, to)]
                    .map(|(from, to)| Term::Range(from.clone(), to.clone()));
                return Err(format!(
                    "{term} picks nothing, as {extent}; write {swapped}, or to go round the end {tail}+{head}"
                ));
            }
        }
        if search.runs.is_empty() {
            let nearest =
                Vec::from_iter(search.below.iter().chain(&search.above).map(|label| kind.spell(label)));
            let verb = if nearest.len() == 1 { "is" } else { "are" };
            return Err(format!(
                "{term} picks nothing; {extent}, and the nearest {verb} {}",
                nearest.join(" and ")
            ));
        }
        search.runs.into_iter().for_each(|run| append(&mut runs, run));
    }
    let mut sorted = runs.clone();
    sorted.sort_by_key(|run| run.start);
    match sorted.windows(2).find(|pair| pair[1].start < pair[0].end) {
        Some(pair) => {
            Err(format!("the label at index {} is picked twice; give it once", text::count(pair[1].start)))
        }
        None => Ok(runs),
    }
}
