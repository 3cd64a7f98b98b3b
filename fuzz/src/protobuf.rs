//! Mutation of a protobuf message whose schema is not known.

use rand::Rng;
use rand::rngs::StdRng;

const NUMBERS: [u64; 8] = [0, 1, 2, 65_536, u32::MAX as u64, i64::MAX as u64, 1 << 63, u64::MAX];

#[derive(Clone)]
enum Value {
    Number(u64),
    Bytes(Vec<u8>),
}

/// What is not a message is changed as text.
pub fn mutated(message: &[u8], random: &mut StdRng) -> Vec<u8> {
    let Some(mut fields) = parse(message).filter(|fields| !fields.is_empty()) else {
        let mut text = message.to_vec();
        crate::mutate(&mut text, random);
        return if message.is_ascii() { String::from_utf8_lossy(&text).as_bytes().into() } else { text };
    };
    let (index, number) = (random.random_range(0..fields.len()), NUMBERS[random.random_range(0..NUMBERS.len())]);
    match (random.random_range(0..16), &mut fields[index].1) {
        (0, _) => drop(fields.remove(index)),
        (1, _) => fields.push(fields[index].clone()),
        // A field that was at its default, and so absent.
        (2, Value::Number(_)) => fields.push((random.random_range(1..12), Value::Number(number))),
        (_, Value::Number(value)) => *value = number,
        (_, Value::Bytes(inner)) => *inner = mutated(inner, random),
    }
    let encode = |(tag, value): (u64, Value)| match value {
        Value::Number(number) => [varint(tag << 3), varint(number)].concat(),
        Value::Bytes(bytes) => [varint(tag << 3 | 2), varint(bytes.len() as u64), bytes].concat(),
    };
    fields.into_iter().flat_map(encode).collect()
}

fn parse(mut rest: &[u8]) -> Option<Vec<(u64, Value)>> {
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (key, number) = (take_varint(&mut rest)?, take_varint(&mut rest)?);
        let value = match key & 7 {
            0 => Value::Number(number),
            2 => Value::Bytes(rest.split_off(..usize::try_from(number).ok()?)?.to_vec()),
            _ => return None,
        };
        fields.push((key >> 3, value));
    }
    Some(fields)
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| *byte < 0x80)?;
    Some(rest.split_off(..=last)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}
