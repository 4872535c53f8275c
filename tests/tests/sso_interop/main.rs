//! Single sign-on and users' own accounts with real counterparts: the official clients, the conformance
//! suite, Chromium, and two identity providers.

#![cfg(test)]

mod account;
mod accounts;
mod client_conformance;
mod confirmation;
mod conformance;
mod framing;
mod id_jag;
mod inspector;
mod leavers;
mod mistakes;
mod official_clients;
mod private_keys;
mod rig;
mod second_provider;
