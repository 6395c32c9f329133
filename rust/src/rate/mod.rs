//! Learning-rate controllers: scalars in, a rate out.
