//! What each request needs its caller to be allowed. The rules and the error codes are Kafka's.
//!
//! The table of requests compiles only with a [`Rule`] for each. A rule runs before the handler, and only for a caller
//! whose rights are limited. It judges by name alone, so a refusal never tells whether the thing exists.

mod cluster;
mod groups;
mod topics;
mod transactions;

use kafka_protocol::protocol::Request;

use super::Call;
use crate::controller::Refusal;
use crate::security::Rights;

pub(super) trait Rule: Request {
    /// May take items out of the request, which the verdict then answers.
    fn judge(&mut self, call: &Call) -> Verdict<Self::Response>;
}

type Amendment<R> = Box<dyn FnOnce(&Rights, &mut R) + Send>;

pub(super) enum Verdict<R> {
    Serve,
    /// The handler checks each topic as it looks it up, since the request may give an id, or no name at all.
    ServeChecking,
    /// The handler's reply gains the refused items, or loses what the caller may not see.
    Amend(Amendment<R>),
    /// The handler does not run.
    Refuse(R),
}

pub(super) async fn serve<Q: Rule, F: Future<Output = Q::Response>>(
    call: &Call,
    mut request: Q,
    handle: impl FnOnce(Q) -> F,
) -> Q::Response {
    let amendment = match if call.rights.is_unlimited() { Verdict::Serve } else { request.judge(call) } {
        Verdict::Serve | Verdict::ServeChecking => None,
        Verdict::Amend(amendment) => Some(amendment),
        Verdict::Refuse(response) => return response,
    };
    let mut response = handle(request).await;
    if let Some(amend) = amendment {
        amend(&call.rights, &mut response);
    }
    response
}

impl<R: Default + 'static> Verdict<R> {
    /// For a request that is allowed or refused as a whole.
    fn whole(checked: Result<(), Refusal>, refuse: impl FnOnce(Refusal) -> R) -> Self {
        checked.map_or_else(|refusal| Self::Refuse(refuse(refusal)), |()| Self::Serve)
    }

    /// For a request whose items are allowed or refused one by one. `answers` finds their place in the reply.
    fn each<I, A: Send + 'static>(
        items: &mut Vec<I>,
        check: impl Fn(&I) -> Result<(), Refusal>,
        refuse: impl Fn(&I, Refusal) -> A,
        answers: fn(&mut R) -> &mut Vec<A>,
    ) -> Self {
        let mut refused = Vec::new();
        items.retain(|item| check(item).map_err(|refusal| refused.push(refuse(item, refusal))).is_ok());
        if refused.is_empty() {
            return Self::Serve;
        }
        if items.is_empty() {
            let mut response = R::default();
            *answers(&mut response) = refused;
            return Self::Refuse(response);
        }
        Self::Amend(Box::new(move |_, response| answers(response).extend(refused)))
    }

    /// Has the handler's reply edited, before any refused items are added to it.
    fn redacting(self, redact: impl FnOnce(&Rights, &mut R) + Send + 'static) -> Self {
        match self {
            Self::Serve | Self::ServeChecking => Self::Amend(Box::new(redact)),
            Self::Amend(amend) => Self::Amend(Box::new(move |rights, response| {
                redact(rights, response);
                amend(rights, response);
            })),
            refusal @ Self::Refuse(_) => refusal,
        }
    }
}

/// Gives a reply, or an item of one, the refusal's code and its message.
macro_rules! refused {
    ($answer:expr, $refusal:expr) => {
        $answer.with_error_code($refusal.code().code()).with_error_message(Some($refusal.message.clone().into()))
    };
}
use refused;

/// Narrows a field of authorized operations, if the request asked for it.
fn narrow(operations: &mut i32, allowed: impl FnOnce() -> i32) {
    if *operations != i32::MIN {
        *operations = allowed();
    }
}
