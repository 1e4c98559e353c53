//! The literals of a block (RFC 8878, sections 3.1.1.3.1 and 4.2).

use super::bits::Bits;
use super::fse;

const MAX_BITS: usize = 11;
/// Fewer can't pay for a table.
const MIN_CODED: usize = 64;

/// Writes the section, and returns its length.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
pub(super) fn write_literals(literals: &[u8], out: &mut [u8]) -> usize {
    write_with(count([literals].into_iter()), literals, out)
}

/// The same for noise, in which any byte may occur, and a part tells how often.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
pub(super) fn write_noise(literals: &[u8], out: &mut [u8]) -> usize {
    const EVERY: usize = 5;
    if literals.len() < 32 << 10 {
        return write_literals(literals, out);
    }
    write_with(count(literals.chunks(64).step_by(EVERY)).map(|count| EVERY as u32 * count + 2), literals, out)
}

/// `counts` must be above 0 for each byte that occurs.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
fn write_with(mut counts: [u32; 256], literals: &[u8], out: &mut [u8]) -> usize {
    let len = literals.len();
    let is_constant = counts.iter().filter(|&&count| count > 0).count() == 1;
    if len >= MIN_CODED && !is_constant {
        let lengths = code_lengths(&counts);
        counts.iter_mut().zip(lengths).for_each(|(count, length)| *count *= u32::from(length));
        // The library's least gain, without which decoding is slower for nothing.
        let is_of_use = |coded: usize| coded + len / 64 + 2 < len;
        if is_of_use(counts.iter().sum::<u32>() as usize / 8)
            && let Some(coded) =
                write_coded(literals, &lengths, &mut out[5..]).filter(|&coded| is_of_use(coded))
        {
            // Coded, in four streams, with both sizes in 18 bits.
            out[..5].copy_from_slice(&(coded << 22 | len << 4 | 0b1110).to_le_bytes()[..5]);
            return 5 + coded;
        }
    }
    // Raw or repeated, with the size in 20 bits.
    let body = if is_constant { &literals[..1] } else { literals };
    out[..3].copy_from_slice(&(len << 4 | 0b1100 | usize::from(is_constant)).to_le_bytes()[..3]);
    out[3..][..body.len()].copy_from_slice(body);
    3 + body.len()
}

fn count<'a>(parts: impl Iterator<Item = &'a [u8]>) -> [u32; 256] {
    // Four tables, so that a frequent byte doesn't wait for its own last count.
    let mut counts = [[0u32; 256]; 4];
    for (groups, rest) in parts.map(<[u8]>::as_chunks::<4>) {
        for group in groups {
            (0..4).for_each(|lane| counts[lane][usize::from(group[lane])] += 1);
        }
        rest.iter().for_each(|&byte| counts[0][usize::from(byte)] += 1);
    }
    std::array::from_fn(|byte| counts.iter().map(|lane| lane[byte]).sum())
}

/// A complete code of at most [`MAX_BITS`], for at least two symbols.
fn code_lengths(counts: &[u32; 256]) -> [u8; 256] {
    let mut sorted: [u32; 256] = std::array::from_fn(|symbol| counts[symbol] << 8 | symbol as u32);
    sorted.sort_unstable();
    let leaves = &sorted[sorted.partition_point(|entry| entry >> 8 == 0)..];
    // Huffman's merges, by two queues: leaves at 0.., and inner nodes at 257.., each ended by a huge weight.
    let (mut weights, mut parents) = ([u32::MAX; 514], [0u16; 514]);
    weights.iter_mut().zip(leaves).for_each(|(weight, entry)| *weight = entry >> 8);
    let (mut leaf, mut inner, root) = (0, 257, 257 + leaves.len() - 2);
    for node in 257..=root {
        let mut sum = 0;
        for _ in 0..2 {
            let is_leaf = weights[leaf] <= weights[inner];
            let child = std::hint::select_unpredictable(is_leaf, leaf, inner);
            (leaf, inner) = (leaf + usize::from(is_leaf), inner + usize::from(!is_leaf));
            (parents[child], sum) = (node as u16, sum + weights[child]);
        }
        weights[node] = sum;
    }
    let (mut depths, mut of_length) = ([0; 514], [0usize; MAX_BITS + 1]);
    (257..root).rev().for_each(|node| depths[node] = depths[usize::from(parents[node])] + 1);
    (0..leaves.len()).for_each(|leaf| of_length[MAX_BITS.min(depths[usize::from(parents[leaf])] + 1)] += 1);
    // Cutting long codes overfills the code space. Each step frees one place, as zlib's does.
    let space: usize = (1..=MAX_BITS).map(|length| of_length[length] << (MAX_BITS - length)).sum();
    for _ in 1 << MAX_BITS..space {
        let length =
            of_length[..MAX_BITS].iter().rposition(|&count| count > 0).expect("256 codes leave room");
        of_length[length] -= 1;
        of_length[length + 1] += 2;
        of_length[MAX_BITS] -= 1;
    }
    let longest_first =
        (1..=MAX_BITS).rev().flat_map(|length| std::iter::repeat_n(length as u8, of_length[length]));
    let mut lengths = [0; 256];
    leaves.iter().zip(longest_first).for_each(|(entry, length)| lengths[*entry as usize % 256] = length);
    lengths
}

#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
fn write_coded(literals: &[u8], lengths: &[u8; 256], out: &mut [u8]) -> Option<usize> {
    // Codes count up from the longest, in the order of their symbols.
    let mut next = [0u16; MAX_BITS + 2];
    lengths.iter().filter(|&&length| length > 0).for_each(|&length| next[usize::from(length) - 1] += 1);
    (1..MAX_BITS + 1).rev().for_each(|length| next[length - 1] = (next[length - 1] + next[length]) / 2);
    let codes = lengths.map(|length| {
        next[usize::from(length)] += 1;
        next[usize::from(length)] - 1
    });
    let jump_table = describe(lengths, out)?;
    let mut end = jump_table + 6;
    for (stream, literals) in literals.chunks(literals.len().div_ceil(4)).enumerate() {
        let (mut bits, (first, groups)) = (Bits::new(&mut out[end..]), literals.as_rchunks::<5>());
        // A group's codes are joined first, so that it needn't wait for the bits before it.
        let mut add = |bytes: &[u8]| {
            let (mut joined, mut count) = (0, 0);
            for &byte in bytes {
                let length = lengths[usize::from(byte)];
                joined = joined << length | u64::from(codes[usize::from(byte)]);
                count += u32::from(length);
            }
            bits.add(joined, count);
            bits.flush();
        };
        for group in groups.iter().rev() {
            add(group);
        }
        add(first);
        let len = bits.finish_reversed();
        if stream < 3 {
            out[jump_table + 2 * stream..][..2].copy_from_slice(&(len as u16).to_le_bytes());
        }
        end += len;
    }
    Some(end)
}

/// Writes the weight of each symbol but the last; `None` if the format can't hold them.
#[target_feature(enable = "bmi2")]
fn describe(lengths: &[u8; 256], out: &mut [u8]) -> Option<usize> {
    let (longest, last) = (*lengths.iter().max()?, lengths.iter().rposition(|&length| length > 0)?);
    let weights = &lengths.map(|length| if length > 0 { longest + 1 - length } else { 0 })[..last];
    let mut counts = [0; fse::SYMBOLS];
    weights.iter().for_each(|&weight| counts[usize::from(weight)] += 1);
    let table = fse::Table::new(&counts, 6);
    if !table.is_constant() {
        let start = 1 + table.describe(&mut out[1..]);
        // Two states take turns.
        let (mut bits, mut states) = (Bits::new(&mut out[start..]), [0; 2]);
        (last - 2..last).for_each(|at| states[at % 2] = table.start(weights[at]));
        for at in (0..last - 2).rev() {
            // SAFETY: the state is from this table, which was made from these weights.
            unsafe { table.encode(&mut states[at % 2], weights[at], &mut bits) };
            bits.flush();
        }
        states.into_iter().rev().for_each(|state| table.finish(state, &mut bits));
        let len = start - 1 + bits.finish_reversed();
        if len < 128 && (last > 128 || len < last / 2) {
            out[0] = len as u8;
            return Some(1 + len);
        }
    }
    out[0] = u8::try_from(127 + last).ok()?;
    for (byte, pair) in out[1..].iter_mut().zip(weights.chunks(2)) {
        *byte = pair[0] << 4 | pair.get(1).unwrap_or(&0);
    }
    Some(1 + last.div_ceil(2))
}
