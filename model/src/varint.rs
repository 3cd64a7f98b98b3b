//! Protobuf's varints, for where millions are read each second. prost's own are generic over buffers, and do not inline.

#[inline]
pub fn put(mut value: u64, bytes: &mut Vec<u8>) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// For bytes that the app wrote itself, or has checked. Gives 0 at their end.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> u64 {
    match **bytes {
        [low @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            low.into()
        }
        [low, high @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            u64::from(high) << 7 | u64::from(low & 0x7f)
        }
        [low, middle, high @ ..0x80, ref rest @ ..] => {
            *bytes = rest;
            u64::from(high) << 14 | u64::from(middle & 0x7f) << 7 | u64::from(low & 0x7f)
        }
        _ => {
            let value;
            (value, *bytes) = take_long(bytes);
            value
        }
    }
}

/// Of a protobuf field.
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Gives each field of a message with its tag. Absent if `take_field` stops it, or a field is cut short or of another
/// wire type, which leaves that message to prost.
#[inline(always)]
pub fn each_field<'a>(mut bytes: &'a [u8], mut take_field: impl FnMut(u64, Value<'a>) -> Option<()>) -> Option<()> {
    while !bytes.is_empty() {
        let (key, number) = (take_whole(&mut bytes)?, take_whole(&mut bytes)?);
        let value = match key & 7 {
            0 => Value::Number(number),
            2 => Value::Bytes(bytes.split_off(..usize::try_from(number).ok()?)?),
            _ => return None,
        };
        take_field(key >> 3, value)?;
    }
    Some(())
}

/// Absent if it is cut short, or has over 64 bits.
#[inline(always)]
fn take_whole(bytes: &mut &[u8]) -> Option<u64> {
    let all = *bytes;
    let value = take(bytes);
    let (last, first) = all[..all.len() - bytes.len()].split_last()?;
    (*last < 0x80 && first.len() < 9 || *last < 2 && first.len() == 9).then_some(value)
}

/// It gives the rest back, so that a caller's bytes can stay in registers.
fn take_long(mut bytes: &[u8]) -> (u64, &[u8]) {
    let (mut value, mut shift) = (0, 0_u32);
    while let Some(&byte) = bytes.split_off_first() {
        value |= u64::from(byte & 0x7f).wrapping_shl(shift);
        if byte < 0x80 {
            break;
        }
        shift = shift.wrapping_add(7);
    }
    (value, bytes)
}

/// So that a small negative number is short too.
#[inline]
pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn put_signed(value: i64, bytes: &mut Vec<u8>) {
    put(zigzag(value), bytes);
}

#[inline(always)]
pub fn take_signed(bytes: &mut &[u8]) -> i64 {
    unzigzag(take(bytes))
}

/// With their length first.
#[inline]
pub fn put_bytes(content: &[u8], bytes: &mut Vec<u8>) {
    put(content.len() as u64, bytes);
    bytes.extend_from_slice(content);
}

/// As [`put_bytes`], for what `write` appends.
#[inline]
pub fn put_sized(bytes: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = bytes.len();
    bytes.push(0);
    write(bytes);
    let (end, length) = (bytes.len(), bytes.len() - start - 1);
    if length < 0x80 {
        bytes[start] = length as u8;
    } else {
        put(length as u64, bytes);
        let longer = bytes.len() - end;
        bytes[start + 1..].rotate_right(longer);
        bytes.remove(start);
    }
}

#[inline(always)]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = take(bytes);
    let (content, rest) = bytes.split_at(length.min(bytes.len() as u64) as usize);
    *bytes = rest;
    content
}
