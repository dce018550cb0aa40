//! What the CA area needs from the outside world: a site's own CA, and the copy of our chain in the data folder.

pub mod chain_publisher;
pub mod connections;
pub mod remote;
pub mod site_files;
