//! The simulated cloud: function instances, and the services behind their ports.

mod fleet;
mod network;
mod process;
mod queue;
mod table;
mod vault;

pub use fleet::Fleet;
pub use process::Process;
pub use queue::Messages;
pub use table::Table;
pub use vault::API_TOKEN;
