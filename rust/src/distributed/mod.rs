//! Linear models on sharded data, in few rounds of communication.
