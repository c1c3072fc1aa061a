//! The steps of a stage as nested closures, which pass values on without encoding them.
//!
//! A stream gains consumers after it is made, so each is first a promise of a closure, and all are kept at the end.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

/// Where the end of a chain writes, and what it says of the value that it was given.
pub(crate) struct Emitter<'a> {
    pub reply: &'a mut Vec<u8>,
    /// The position in the request of the row that is being processed.
    pub row: u32,
    pub timestamp: i64,
}

pub(crate) type Chain<T> = Box<dyn FnMut(T, &mut Emitter<'_>) + Send>;
type Promise<T> = Box<dyn FnOnce() -> T>;

pub(crate) struct Consumers<T>(Rc<RefCell<Vec<Promise<Chain<T>>>>>);

impl<T> Clone for Consumers<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone + 'static> Consumers<T> {
    pub fn new() -> Self {
        Self(Rc::default())
    }

    pub fn add(&self, consumer: impl FnOnce() -> Chain<T> + 'static) {
        self.0.borrow_mut().push(Box::new(consumer));
    }

    pub fn finish(&self) -> Chain<T> {
        let mut chains: Vec<_> = self.0.take().into_iter().map(|consumer| consumer()).collect();
        match chains.pop() {
            None => Box::new(|_, _| {}),
            Some(only) if chains.is_empty() => only,
            Some(mut last) => Box::new(move |value, emitter| {
                chains.iter_mut().for_each(|chain| chain(value.clone(), emitter));
                last(value, emitter);
            }),
        }
    }
}

/// A side output's name, and its [`Chain`].
pub(crate) type Side = (&'static str, Box<dyn Any + Send>);
pub(crate) type Sides = Rc<RefCell<Vec<Promise<Side>>>>;

/// All that follows a function.
pub(crate) struct Outputs<T> {
    pub main: Chain<T>,
    pub sides: Vec<Side>,
}
