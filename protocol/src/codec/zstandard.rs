//! Zstandard, decoded as a stream because Java's frames omit the content size. Each thread keeps its contexts.

use std::cell::Cell;

use zstd::zstd_safe::{self, CCtx, DCtx, DParameter, InBuffer, OutBuffer, ResetDirective};

use super::window::{CHUNK_BYTES, Window};
use super::{CUT_SHORT, Fault};

const LEVEL: i32 = 3;
/// The window that Java declares at its highest level. Only the part that output reaches is ever touched.
const MAX_WINDOW_LOG: u32 = 27;
/// A context that a large window has grown beyond this is freed instead of kept.
const KEPT_BYTES: usize = 10 * 1024 * 1024;

thread_local! {
    static COMPRESSOR: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
    static DECOMPRESSOR: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

pub(super) fn compress(records: &[u8]) -> Vec<u8> {
    let mut context = COMPRESSOR.take().unwrap_or_else(CCtx::create);
    let mut out = Vec::with_capacity(zstd_safe::compress_bound(records.len()));
    context.compress(&mut out, records, LEVEL).expect("the room is the documented bound");
    COMPRESSOR.set(Some(context));
    out.shrink_to_fit();
    out
}

/// Holds a context until it is dropped.
pub(super) struct Decoder(Option<DCtx<'static>>);

impl Decoder {
    pub(super) fn new() -> Self {
        Self(Some(DECOMPRESSOR.take().unwrap_or_else(|| {
            let mut context = DCtx::create();
            context.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG)).expect("the window is in range");
            context
        })))
    }

    /// Decompresses one chunk, and says whether the stream has ended.
    pub(super) fn step(&mut self, input: &mut &[u8], window: &mut Window) -> Result<bool, Fault> {
        let context = self.0.as_mut().expect("the context is held until the drop");
        let mut source = InBuffer::around(input);
        let mut target = OutBuffer::around(window.room(CHUNK_BYTES));
        let hint = context.decompress_stream(&mut target, &mut source);
        let frame_ended = hint.map_err(|code| Fault::Corrupt(zstd_safe::get_error_name(code)))? == 0;
        let (read, written) = (source.pos(), target.pos());
        *input = &input[read..];
        window.commit(written);
        if !frame_ended && read == 0 && written == 0 {
            return Err(CUT_SHORT);
        }
        Ok(frame_ended && input.is_empty())
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        if let Some(mut context) = self.0.take()
            && context.sizeof() <= KEPT_BYTES
            && context.reset(ResetDirective::SessionOnly).is_ok()
        {
            // This fails only while the thread is exiting, when there is nothing to keep the context for.
            let _ = DECOMPRESSOR.try_with(|spare| spare.set(Some(context)));
        }
    }
}
