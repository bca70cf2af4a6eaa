//! Reading rules, and searching small networks under a price that can be worked out by hand.

mod networks;
mod rules;
mod search;
