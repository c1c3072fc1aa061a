//! A byte rate for copying replicas that a reassignment adds.

/// A batch is never split, so the balance may go below zero. At most one second of unused rate is saved up.
#[derive(Default)]
pub(super) struct Throttle {
    balance: i64,
    refilled_ms: u64,
}

impl Throttle {
    pub fn allowance(&mut self, bytes_per_second: i64, now_ms: u64) -> usize {
        let earned = i128::from(bytes_per_second) * i128::from(now_ms - self.refilled_ms) / 1000;
        if earned > 0 {
            self.balance = (i128::from(self.balance) + earned).min(i128::from(bytes_per_second)) as i64;
            self.refilled_ms = now_ms;
        }
        self.balance.max(0) as usize
    }

    pub fn spend(&mut self, bytes: usize) {
        self.balance -= bytes as i64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_batch_is_paid_off_before_the_next() {
        let mut throttle = Throttle::default();
        assert_eq!(throttle.allowance(1000, 5000), 1000);
        throttle.spend(3000);
        assert_eq!(throttle.allowance(1000, 7000), 0);
        assert_eq!(throttle.allowance(1000, 7500), 500);
    }
}
