//! A run's spending and its dollar cap. Nothing else writes `spend.jsonl`.

mod books;
mod cap;
mod cost;
mod halt;
mod reported;
mod throttle;

pub use books::{Charges, Spent};
pub use cap::{Budget, PendingReservation, Reservation};
pub use cost::{Charge, CostReporter, Loss, PartialCost, Purchase, SLACK};
pub use halt::{Cap, Halt, outage_of};
pub use reported::{ReportedCost, parse_report};
pub use throttle::{CostThrottle, ThrottlePermit};
