//! Reading a topic for people: a page at a time in either direction, or searching it.
//!
//! Only committed records are shown. Memory is bounded by a page and one read, whatever the topic's size.

mod page;
mod position;
mod search;
mod view;
mod walk;

pub(crate) use page::{Page, read_page};
pub(crate) use position::{Position, Start};
pub(crate) use search::{SearchEvent, search};
pub(crate) use view::{Data, Header, RecordView};
pub(crate) use walk::{Direction, Walks, read_one};
