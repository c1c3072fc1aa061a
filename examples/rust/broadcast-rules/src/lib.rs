//! Broadcast state. Each record of the topic `rules` sets or deletes a limit, every task holds all of the limits, and
//! each order is checked against those in force.

use serde::{Deserialize, Serialize};
use skidway_sdk::{
    BroadcastContext, BroadcastFunction, BroadcastState, Job, Json, KeyedContext, KeyedProcessFunction, Module,
    ReducingState, Sink, Source, Text,
};

#[derive(Clone, Serialize, Deserialize)]
struct Rule {
    item: String,
    /// How many of the item one customer may order in all.
    most: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    customer: String,
    item: String,
    quantity: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Breach {
    rule: String,
    customer: String,
    ordered: u64,
}

const RULES: BroadcastState<String, Rule> = BroadcastState::new("rules");
const ORDERED: ReducingState<u64> = ReducingState::new("ordered", u64::saturating_add);

struct Check;

impl BroadcastFunction<Breach> for Check {
    type Broadcast = (String, Option<Rule>);

    fn on_broadcast(&mut self, (name, rule): Self::Broadcast, cx: &mut BroadcastContext<'_, Breach>) {
        match rule {
            Some(rule) => RULES.insert(cx, &name, &rule),
            None => RULES.remove(cx, &name),
        }
    }
}

impl KeyedProcessFunction for Check {
    /// A customer and an item.
    type Key = (String, String);
    type In = Order;
    type Out = Breach;

    fn process(&mut self, order: Order, cx: &mut KeyedContext<'_, Self::Key, Breach>) {
        ORDERED.add(cx, order.quantity);
        let ordered = ORDERED.get(cx).unwrap_or(0);
        let broken: Vec<_> =
            RULES.iter(cx).filter(|(_, rule)| rule.item == order.item && ordered > rule.most).collect();
        for (rule, _) in broken {
            cx.emit(Breach { rule, customer: order.customer.clone(), ordered });
        }
    }
}

fn check_orders(job: &Job) {
    let rules = job.name("broadcast-rules").source(Source::upserts("rules", Text, Json));
    job.source(Source::<Order>::new("orders", Json))
        .key_by(|order| (order.customer.clone(), order.item.clone()))
        .connect(&rules.broadcast())
        .process("check", Check)
        .sink(Sink::new("breaches", Json));
}

pub fn module() -> Module {
    Module::new().job(check_orders)
}

skidway_sdk::export!(module);

#[cfg(test)]
mod tests {
    use skidway_sdk::testing::{Driver, TestRecord};

    use super::*;

    #[test]
    fn a_rule_holds_from_its_record_until_its_deletion() {
        let mut driver = Driver::new(module);
        let order = Order { customer: "ada".into(), item: "ticket".into(), quantity: 3 };
        for rule in [None, Some(r#"{"item": "ticket", "most": 4}"#), None] {
            let (key, value) = (Some("scalping".into()), rule.map(Vec::from));
            driver.send_record("rules", &TestRecord { key, value, ..TestRecord::default() });
            driver.send("orders", Json, &order);
        }
        let breach = Breach { rule: "scalping".into(), customer: "ada".into(), ordered: 6 };
        assert_eq!(driver.take::<Breach>("breaches", Json), [breach]);
    }
}
