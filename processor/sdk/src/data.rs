//! Values as bytes, for state, keys, and the edges between stages.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What can be a key, be kept as state, or travel between tasks.
///
/// Every serde type is, as MessagePack with named fields. So saved state still reads after a field is removed, or
/// added with `#[serde(default)]`. As in JSON, `Some(None)` and `Some(())` come back as `None`.
///
/// Keys are compared as bytes, so equal keys must encode alike: a `HashMap` or a `HashSet` in one does not.
pub trait Data: Clone + 'static {
    fn encode(&self, out: &mut Vec<u8>);

    fn decode(bytes: &[u8]) -> Result<Self, String>;
}

impl<T: Serialize + DeserializeOwned + Clone + 'static> Data for T {
    fn encode(&self, out: &mut Vec<u8>) {
        if let Err(error) = rmp_serde::encode::write_named(out, self) {
            panic!("cannot encode a {}: {error}", std::any::type_name::<T>());
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        rmp_serde::from_slice(bytes).map_err(|error| error.to_string())
    }
}

/// Bytes that are stored and sent as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Raw(pub Vec<u8>);

impl Data for Raw {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        Ok(Self(bytes.into()))
    }
}

/// A value from one of two connected streams.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Either<L, R> {
    Left(L),
    Right(R),
}

pub(crate) const LEFT: u8 = 0;
pub(crate) const RIGHT: u8 = 1;

impl<L: Data, R: Data> Data for Either<L, R> {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Left(value) => {
                out.push(LEFT);
                value.encode(out);
            }
            Self::Right(value) => {
                out.push(RIGHT);
                value.encode(out);
            }
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        match bytes {
            [LEFT, value @ ..] => L::decode(value).map(Self::Left),
            [RIGHT, value @ ..] => R::decode(value).map(Self::Right),
            _ => Err("it is neither left nor right".into()),
        }
    }
}

pub(crate) fn encoded(value: &impl Data) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32);
    value.encode(&mut bytes);
    bytes
}

/// `what` says where the bytes were, for the panic if they are not a `T`.
pub(crate) fn decoded<T: Data>(bytes: &[u8], what: &str) -> T {
    T::decode(bytes).unwrap_or_else(|cause| panic!("cannot read {what} as a {}: {cause}", std::any::type_name::<T>()))
}
