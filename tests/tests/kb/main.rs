//! `toolward-kb`, alone, behind the gateway and under the Inspector.

#![cfg(test)]

mod documents;
mod embeddings;
mod folder;
mod hub;
mod index;
mod inspector;
mod milvus;
mod models;
mod notes;
mod protocol;
mod server;
mod tenants;
mod terms;
mod tools;
