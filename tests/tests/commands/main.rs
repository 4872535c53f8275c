//! The commands that write and check files, and what those files make a running gateway do.

#![cfg(test)]

mod arguments;
mod import;
mod import_clients;
mod import_existing;
mod import_sandbox;
mod import_untrusted;
mod init;
mod init_sandbox;
mod keys;
mod max_result;
mod mistakes;
mod pins;
mod reload;
