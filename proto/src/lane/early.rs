//! A lane's bytes that one path has brought ahead of those on another.

use crate::error::Fault;
use crate::lane::ranges::{add_range, trim_ranges};
use crate::lane::store::Store;
use alloc::collections::VecDeque;
use bytes::BytesMut;
use core::ops::Range;

const PAGE: u64 = 16 << 10;
/// A path that would leave more gaps than this is ended, and its bytes come again.
const MOST_GAPS: usize = 4096;

/// The room that a lane needs when its early bytes end `span` after its next byte.
pub(crate) const fn room_for(span: u64) -> u64 {
    if span == 0 { 0 } else { span.saturating_add(2 * PAGE) }
}

#[derive(Debug, Default)]
pub(crate) struct Early {
    /// By offset, from `first_page` on. One exists once a byte has fallen in it.
    pages: VecDeque<Option<BytesMut>>,
    first_page: u64,
    present: VecDeque<Range<u64>>,
}

impl Early {
    pub(crate) fn end(&self) -> u64 {
        self.present.back().map_or(0, |last| last.end)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.pages.iter().flatten().count() as u64 * PAGE
    }

    /// The caller has checked that there is room. `received` is the lane's next byte.
    pub(crate) fn keep(
        &mut self,
        received: u64,
        mut offset: u64,
        mut data: &[u8],
        store: &mut Store,
    ) -> Result<(), Fault> {
        if self.present.len() == MOST_GAPS {
            return Err(Fault::Busy);
        }
        if self.pages.is_empty() {
            self.first_page = received / PAGE;
        }
        add_range(&mut self.present, offset..offset + data.len() as u64);
        while !data.is_empty() {
            let (index, at) =
                ((offset / PAGE - self.first_page) as usize, (offset % PAGE) as usize);
            self.pages.resize_with(self.pages.len().max(index + 1), || None);
            let page = self.pages[index].get_or_insert_with(|| {
                store.early_bytes += PAGE;
                store.receive_pool.take(PAGE as usize)
            });
            let piece;
            (piece, data) = data.split_at(data.len().min(PAGE as usize - at));
            page[at..][..piece.len()].copy_from_slice(piece);
            offset += piece.len() as u64;
        }
        Ok(())
    }

    /// Drops what lies before `received`, and returns some of the bytes that follow it, if they are here.
    pub(crate) fn next(&mut self, received: u64, store: &mut Store) -> Option<&[u8]> {
        trim_ranges(&mut self.present, received);
        while (self.present.is_empty() || self.first_page < received / PAGE)
            && let Some(page) = self.pages.pop_front()
        {
            self.first_page += 1;
            if let Some(page) = page {
                store.early_bytes -= PAGE;
                store.receive_pool.give(page.freeze());
            }
        }
        let end = self.present.front().filter(|first| first.start == received)?.end;
        let page = self.pages[0].as_ref().expect("bytes that are present have a page");
        Some(&page[(received % PAGE) as usize..(end - self.first_page * PAGE).min(PAGE) as usize])
    }

    pub(crate) fn release(mut self, store: &mut Store) {
        self.next(u64::MAX, store);
    }
}
