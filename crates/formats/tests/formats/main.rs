//! The readers and the generator, through the crate's public functions.

mod arrays;
mod fixture;
mod generator;
mod graphsaint;
mod mutation;
mod npz_files;
mod ogb;
mod parquet;
mod planetoid;
mod real_data;
mod spellings;
mod store;
mod tables;
