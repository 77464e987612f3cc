//! The amount rules as tables. Each row's steps are played in every order, and then all again.

mod cases;
mod chain;
mod script;
