//! Rows as bytes, for a channel between two nodes.
//!
//! The bytes are an Arrow IPC stream of one batch, and a CRC-32C of it that keeps damage away from Arrow's reader.
//! The batch's last two columns are the rows' kinds and origins, each of the null type if the rows have none.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch, UInt8Array};
use arrow::buffer::Buffer;
use arrow::datatypes::{Field, Schema, UInt8Type};
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use bytes::Bytes;
use skidway_plan::RowKind;

use crate::Failure;
use crate::key::take;
use crate::rows::Rows;

/// What each message of an IPC stream begins with.
const CONTINUATION: [u8; 4] = [0xff; 4];
const KINDS: [RowKind; 4] = [RowKind::Insert, RowKind::UpdateBefore, RowKind::UpdateAfter, RowKind::Delete];

pub(super) fn pack(rows: &Rows) -> Result<Bytes, Failure> {
    let kinds = rows.kinds.as_ref().map(|kinds| {
        let codes = kinds.iter().map(|kind| KINDS.iter().take_while(|other| *other != kind).count() as u8);
        Arc::new(UInt8Array::from_iter_values(codes)) as ArrayRef
    });
    // A view would take along the bytes of all the rows that it was cut from.
    let origins = rows.origins.as_ref().map(|origins| Arc::new(origins.as_binary_view().gc()) as ArrayRef);
    let extras = [kinds, origins].map(|extra| extra.unwrap_or_else(|| Arc::new(NullArray::new(rows.len()))));
    let extra_fields = extras.iter().map(|extra| Arc::new(Field::new("", extra.data_type().clone(), true)));
    let fields: Vec<_> = rows.batch.schema_ref().fields().iter().cloned().chain(extra_fields).collect();
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), [rows.batch.columns(), &extras].concat())?;

    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    let mut bytes = writer.into_inner()?;
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    Ok(bytes.into())
}

pub(super) fn unpack(bytes: &Bytes) -> Result<Rows, Failure> {
    read(bytes).ok_or_else(|| Failure::Transient("rows from another node arrived damaged".into()))
}

/// Arrow's reader reserves what a message claims, so each claim is first held to the bytes that remain.
fn check_lengths(mut stream: &[u8]) -> Option<()> {
    loop {
        (take(&mut stream)? == CONTINUATION).then_some(())?;
        let header = match u32::from_le_bytes(take(&mut stream)?) {
            0 => return Some(()),
            len => arrow_ipc::root_as_message(stream.split_off(..len as usize)?).ok()?,
        };
        stream.split_off(..usize::try_from(header.bodyLength()).ok()?)?;
    }
}

fn read(bytes: &Bytes) -> Option<Rows> {
    let (stream, crc) = bytes.split_last_chunk()?;
    (crc32c::crc32c(stream) == u32::from_le_bytes(*crc)).then_some(())?;
    check_lengths(stream)?;
    let batch = StreamDecoder::new().decode(&mut Buffer::from(bytes.slice_ref(stream))).ok()??;
    let [columns @ .., kinds, origins] = batch.columns() else { return None };
    let kinds = match kinds.as_primitive_opt::<UInt8Type>() {
        Some(codes) => {
            Some(codes.values().iter().map(|code| KINDS.get(usize::from(*code)).copied()).collect::<Option<_>>()?)
        }
        None => None,
    };
    let origins = origins.as_binary_view_opt().map(|_| origins.clone());
    Some(Rows { batch: batch.project(&Vec::from_iter(0..columns.len())).ok()?, kinds, origins })
}

#[cfg(test)]
mod tests {
    use arrow::array::{BinaryViewArray, Int32Array, StringArray};

    use super::*;

    fn sample() -> Rows {
        let numbers: ArrayRef = Arc::new(Int32Array::from(vec![Some(0), None, Some(2), Some(3)]));
        let names: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), Some(""), None, Some("dd")]));
        let origins = BinaryViewArray::from_iter_values((0..4).map(|row| [row; 40]));
        let batch = RecordBatch::try_from_iter([("n", numbers), ("s", names)]).unwrap();
        Rows { batch, kinds: Some(KINDS.into()), origins: Some(Arc::new(origins)) }
    }

    #[test]
    fn rows_cross_with_their_kinds_and_origins() {
        let columnless = Rows::inserts(&Arc::new(Schema::empty()), Vec::new(), 3).unwrap();
        for rows in [sample(), sample().slice(1, 3), columnless] {
            let Rows { batch, kinds, origins } = unpack(&pack(&rows).unwrap()).unwrap();
            assert_eq!((batch, kinds, origins), (rows.batch, rows.kinds, rows.origins));
        }
    }

    #[test]
    fn damaged_rows_are_refused() {
        let packed = pack(&sample()).unwrap();
        for at in 0..packed.len() {
            let mut flipped = packed.to_vec();
            flipped[at] ^= 0x80;
            assert!(unpack(&flipped.into()).is_err() && unpack(&packed.slice(..at)).is_err(), "byte {at}");
        }
    }

    fn sealed(stream: &[u8]) -> Bytes {
        [stream, &crc32c::crc32c(stream).to_le_bytes()].concat().into()
    }

    #[test]
    fn a_false_length_under_a_true_checksum_is_refused() {
        let packed = pack(&sample()).unwrap();
        let stream = &packed[..packed.len() - 4];
        assert_eq!(check_lengths(stream), Some(()));
        assert_eq!(check_lengths(b"\xff\xff\xff\xff\0\0\0\x04\0\0"), None);
        assert_eq!(check_lengths(&stream[..stream.len() - 16]), None);

        // The first column's bitmap of NULLs: one byte at the start of the body.
        let bitmap = [0u64, 1].map(u64::to_le_bytes).concat();
        let at = stream.windows(16).position(|bytes| bytes == bitmap).unwrap();
        let mut emptied = stream.to_vec();
        emptied[at + 8] = 0;
        let refusal = unpack(&sealed(&emptied)).unwrap_err();
        assert!(matches!(refusal, Failure::Transient(cause) if cause == "rows from another node arrived damaged"));
    }
}
