//! Descent machinery that several families share.
