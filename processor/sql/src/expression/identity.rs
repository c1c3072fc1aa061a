//! Values of any one type as bytes that compare, sort and hash as the values do. NULL is the least, and equals itself.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, Rows, SortField};

use super::Outcome;
use super::arrays::from_arrow;
use super::nested::Pick;

pub(crate) struct Identities(Vec<Rows>);

impl Identities {
    pub(crate) fn new(sources: &[&ArrayRef]) -> Outcome<Self> {
        let converter = from_arrow(RowConverter::new(vec![SortField::new(sources[0].data_type().clone())]))?;
        let rows = sources.iter().map(|&source| from_arrow(converter.convert_columns(std::slice::from_ref(source))));
        Ok(Self(rows.collect::<Outcome<_>>()?))
    }

    pub(crate) fn of(&self, (source, index): Pick) -> &[u8] {
        self.0[source].row(index).data()
    }

    /// Keeps one pick of each value, in the place of its first: the last if `last_wins`, else the first.
    pub(crate) fn deduplicate(&self, picks: &mut Vec<Pick>, last_wins: bool) {
        let (mut places, mut kept) = (HashMap::new(), 0);
        for index in 0..picks.len() {
            let place = *places.entry(self.of(picks[index])).or_insert(kept);
            if place == kept || last_wins {
                picks[place] = picks[index];
            }
            kept = places.len();
        }
        picks.truncate(kept);
    }
}
