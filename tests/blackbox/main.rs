//! paylatch from the outside: requests go in, and the shop's records and the orders API show what
//! came of them.

mod harness;
mod once;
